#ifndef SPILLWAY_EXAMPLES_RAGGED_PIPELINES_H
#define SPILLWAY_EXAMPLES_RAGGED_PIPELINES_H

/** \file
 * Pipelines whose scratch is as long as a segment, under the schedules of pipelines.h. Segment `s` has the
 * elements from `offsets(s)` up to `offsets(s + 1)`.
 */

#include "pipelines/pipelines.h"

namespace spillway::workloads {

struct SegmentOffsets {
    Halide::ImageParam offsets;
    /** No segment is longer. */
    int bound;
    /** The segment of each element, which only a packed schedule reads. */
    Halide::ImageParam owners = {};
};

/** Each sequence's queries, (feature, query, sequence), attend to its own tokens. `keys` and `values` are
 * (feature, token). A block or a task has one query. */
Halide::Func attention_over_sequences(const SegmentOffsets &sequences, const Halide::ImageParam &queries,
                                      const Halide::ImageParam &keys, const Halide::ImageParam &values, int features,
                                      const PipelineSchedule &schedule);

/** For each head of each node, a softmax over the node's edges weighs its neighbours' values. The three inputs are
 * (feature, head, node). A block or a task has one node. */
Halide::Func attention_over_edges(const SegmentOffsets &edges, const Halide::ImageParam &neighbours,
                                  const Halide::ImageParam &queries, const Halide::ImageParam &keys,
                                  const Halide::ImageParam &values, int features, int heads,
                                  const PipelineSchedule &schedule);

/** The places, within each segment, of the `count` candidates whose products with the segment's query are highest,
 * and -1 for those that it lacks. `queries` and `items` are (feature, index) of small uint8s. */
Halide::Func top_of_segments(const SegmentOffsets &segments, const Halide::ImageParam &candidates,
                             const Halide::ImageParam &queries, const Halide::ImageParam &items, int features,
                             int count, const PipelineSchedule &schedule);

}  // namespace spillway::workloads

#endif
