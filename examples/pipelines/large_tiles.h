#ifndef SPILLWAY_EXAMPLES_LARGE_TILES_H
#define SPILLWAY_EXAMPLES_LARGE_TILES_H

/** \file
 * Pipelines whose tiles are over 48 KB and have no halo, so that fusing them recomputes nothing. Each also has a
 * Schedule::Rival.
 */

#include "pipelines/pipelines.h"

namespace spillway::workloads {

/** The digits of a point's number, from the one that the transform takes first. Their product is 8,192. */
constexpr std::array<int, 4> fft_radices = {16, 8, 8, 8};

/** Complex transforms of 8,192 points, by decimation in frequency. `signals` is (point, real or imaginary, signal). The
 * result has a dimension for each digit of the point's number, lowest first, and so is in the same order in memory.
 * Fused, a block transforms one signal in place. The rival is two kernels, of two steps each. */
Halide::Func fft(const Halide::ImageParam &signals, const PipelineSchedule &schedule);

/** An exponential average down each column of a float image, and then up it. Fused, a block holds a strip of 32
 * columns. The rival makes both passes in the output, and so needs no scratch. */
Halide::Func scan_of_strips(const Halide::ImageParam &image, int height, const PipelineSchedule &schedule);

/** The dynamic time warping distance of each pair of series, which are (pair, time) and of any one length. A thread
 * keeps the last two rows of its pair's table. The rival has as few threads as 48 KB hold the rows of, at
 * `usual_length`. */
Halide::Func time_warping(const Halide::ImageParam &first, const Halide::ImageParam &second, int usual_length,
                          const PipelineSchedule &schedule);

}  // namespace spillway::workloads

#endif
