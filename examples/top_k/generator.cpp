// For each query, the best few of its own list of candidates. The lists have any lengths up to a bound.

#include <spillway/spillway.h>

namespace {

using namespace Halide;

class TopK : public spillway::Generator<TopK> {
public:
    GeneratorParam<int> count{"count", 4};
    GeneratorParam<int> features{"features", 16};
    GeneratorParam<int> longest{"longest", 1 << 20};

    Input<Buffer<float, 2>> queries{"queries"};  // (feature, query)
    Input<Buffer<float, 2>> items{"items"};      // (feature, item)
    /** A query's candidates are from offsets(query) up to offsets(query + 1). */
    Input<Buffer<int, 1>> offsets{"offsets"};
    Input<Buffer<int, 1>> candidates{"candidates"};
    /** (rank, query): the highest scores, then minus infinity. */
    Output<Buffer<float, 2>> top{"top"};

    void generate() {
        const Var place("place");
        const Var query("query");
        const Var rank("rank");
        const Var thread("thread");

        const Expr entry = clamp(offsets(query) + place, 0, candidates.width() - 1);
        const Expr item = clamp(candidates(entry), 0, items.height() - 1);
        const RDom feature(0, features);
        Func scores("scores");
        scores(place, query) = sum(queries(feature, query) * items(feature, item));

        // This `where` makes `scores` ragged. Each score in turn is inserted into a sorted list, from its end.
        RDom step(0, count, 0, longest);
        step.where(step.y < offsets(query + 1) - offsets(query));
        const Expr slot = count - 1 - step.x;
        Func best("best");
        best(rank, query) = select(rank < 0, Float(32).max(), Float(32).min());
        best(slot, query) = max(best(slot, query), min(best(slot - 1, query), scores(step.y, query)));
        top(rank, query) = best(rank, query);

        top.bound(rank, 0, count);
        scores.compute_at(top, query).store_in(spillway::MemoryType::Global);
        if (get_target().has_gpu_feature()) {
            top.gpu_blocks(query).split(rank, thread, rank, count).gpu_threads(thread);
            best.compute_at(top, thread);
            scores.split(place, place, thread, 64, TailStrategy::GuardWithIf).gpu_threads(thread);
        } else {
            top.parallel(query);
            best.compute_at(top, query);
        }
    }
};

}  // namespace

HALIDE_REGISTER_GENERATOR(TopK, top_k)
