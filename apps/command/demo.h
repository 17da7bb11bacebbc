#ifndef SPILLWAY_APPS_DEMO_H
#define SPILLWAY_APPS_DEMO_H

#include <string>

namespace spillway::command {

/** Compares schedules of a stencil chain, then runs the sparse layer on the pattern in the file
 * `weights`, or on a generated one if that is empty. Throws if a result is wrong. */
void demo(const std::string &weights);

}  // namespace spillway::command

#endif
