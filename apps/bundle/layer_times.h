#ifndef SPILLWAY_APPS_BUNDLE_LAYER_TIMES_H
#define SPILLWAY_APPS_BUNDLE_LAYER_TIMES_H

#include <map>

#include "bench/sweep.h"
#include "bundle/layer_case.h"
#include "report/json.h"

namespace spillway::bundle {

/** Sets the layer's times beside its peers', which are measured as separate cases. */
class LayerTimes {
public:
    explicit LayerTimes(std::vector<bench::NamedPattern> timed) : patterns(std::move(timed)) {}

    void add(const LayerCase &each, const std::vector<bench::Time> &times);

    /** The geometric means of the layer's speed over each peer's. */
    std::string summary() const;
    std::string tables() const;
    /** For each step, a list of results as in `spillway bench sparse`. */
    text::Json json() const;
    /** That command's three files, in a folder for each pass, of float32 at batch 256. */
    void write_plots(const std::filesystem::path &output) const;

private:
    /** Its order is the report's. */
    struct Shape {
        sparse::Type type;
        int batch;
        sparse::Layout layout;

        bool operator<(const Shape &other) const;
        std::string name() const;
    };
    using Key = std::tuple<Shape, Step, size_t>;
    using Times = std::vector<bench::Time>;
    using Results = std::map<Step, std::vector<bench::Result>>;

    Times peers_in_layout(const Key &key) const;
    Times peers_at_their_best(const Key &key) const;
    std::map<Shape, Results> results() const;

    std::vector<bench::NamedPattern> patterns;
    std::map<Key, Times> ours, peers;
};

}  // namespace spillway::bundle

#endif
