#ifndef SPILLWAY_APPS_BENCH_H
#define SPILLWAY_APPS_BENCH_H

#include "command/options.h"

namespace spillway::command {

/** Times the three passes on each file, or on generated patterns. */
void bench_sparse(const Options &options);

/** Compares the variants of each named pipeline, or of all. */
void bench_schedules(const Options &options);

}  // namespace spillway::command

#endif
