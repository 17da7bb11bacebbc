#include "bundle/layer_times.h"

#include "report/table.h"

namespace spillway::bundle {
namespace {

using bench::Result;
using bench::Time;
using sparse::Layout;

bool is_ours(const std::string &name) {
    return name.rfind(bench::our_name, 0) == 0;
}

bool is_sparse(const Time &time) {
    return time.role == bench::Role::Sparse || time.role == bench::Role::Sparse16Bit;
}

std::vector<text::Row> with_heads(text::Row heads, const std::vector<std::string> &names) {
    heads.insert(heads.end(), names.begin(), names.end());
    return {heads};
}

/** Of the first columns, `words` are to the left. */
std::string aligned(const std::vector<text::Row> &rows, size_t words) {
    return text::aligned(rows, std::string(words, 'l') + std::string(rows.front().size() - words, 'r'));
}

std::string table_in_microseconds(const std::vector<Result> &results) {
    const std::vector<std::string> names = names_in(results);
    std::vector<text::Row> rows = with_heads({"pattern", "plan"}, names);
    for (const Result &result : results) {
        const Time *planned = time_of(result.times, bench::our_name);
        rows.push_back({result.named.name, planned != nullptr ? planned->way : "-"});
        for (const std::string &name : names) {
            const Time *time = time_of(result.times, name);
            rows.back().push_back(time != nullptr ? text::with_decimals(time->seconds * 1e6, 1) : "-");
        }
    }
    return aligned(rows, 2);
}

std::string mean_speedup(const std::vector<Result> &results, const std::string &peer) {
    std::vector<double> ratios;
    for (const Result &result : results) {
        const Time *planned = time_of(result.times, bench::our_name);
        const Time *theirs = time_of(result.times, peer);
        if (planned != nullptr && theirs != nullptr) {
            ratios.push_back(theirs->seconds / planned->seconds);
        }
    }
    return ratios.empty()
               ? "-"
               : text::with_decimals(bench::geometric_mean(ratios), 2) + " (" + std::to_string(ratios.size()) + ")";
}

}  // namespace

bool LayerTimes::Shape::operator<(const Shape &other) const {
    const auto rank = [](const Shape &of) {
        return std::tuple(of.batch != LayerCase().batch, of.batch, of.type, of.layout);
    };
    return rank(*this) < rank(other);
}

std::string LayerTimes::Shape::name() const {
    return std::string(sparse::name_of(type)) + ", " + bench::name_of(layout) + ", batch " + std::to_string(batch);
}

void LayerTimes::add(const LayerCase &each, const Times &times) {
    Times &kept = (each.peer.empty() ? ours : peers)[{{each.type, each.batch, each.layout}, each.step, each.pattern}];
    const bool is_planned = entrant_of(each) == bench::our_name;
    kept.insert(is_planned ? kept.begin() : kept.end(), times.begin(), times.end());
}

/** No peer has one call for both gradients, so its backward is the sum of two. */
LayerTimes::Times LayerTimes::peers_in_layout(const Key &key) const {
    const auto &[shape, step, pattern] = key;
    if (step != Step::Backward) {
        const auto found = peers.find(key);
        return found == peers.end() ? Times() : found->second;
    }
    Times sums;
    const Times seconds = peers_in_layout({shape, Step::GradW, pattern});
    for (const Time &first : peers_in_layout({shape, Step::GradA, pattern})) {
        if (const Time *second = time_of(seconds, first.name)) {
            sums.push_back({first.name, first.way + " + " + second->way, first.seconds + second->seconds,
                            first.packing_seconds + second->packing_seconds, first.role});
        }
    }
    return sums;
}

/** Each in its faster layout, and the sparse ones in ours too. */
LayerTimes::Times LayerTimes::peers_at_their_best(const Key &key) const {
    const auto &[shape, step, pattern] = key;
    Times all;
    for (const Layout layout : bench::both_layouts) {
        for (Time time : peers_in_layout({{shape.type, shape.batch, layout}, step, pattern})) {
            time.way += std::string(", ") + bench::name_of(layout);
            bench::keep_if_fastest(all, time);
            if (layout == shape.layout && is_sparse(time)) {
                time.name += ", same layout";
                all.push_back(time);
            }
        }
    }
    std::stable_partition(all.begin(), all.end(), is_sparse);
    return all;
}

std::map<LayerTimes::Shape, LayerTimes::Results> LayerTimes::results() const {
    std::map<Shape, Results> all;
    for (const auto &[key, own] : ours) {
        const auto &[shape, step, pattern] = key;
        Times times = peers_at_their_best(key);
        times.insert(times.begin(), own.begin(), own.end());
        const bench::NamedPattern &named = patterns.at(pattern);
        const bool is_backward = step == Step::Backward;
        sparse::LayerOptions options;
        options.type = shape.type;
        all[shape][step].push_back({named, pass_of(is_backward ? Step::GradA : step), shape.batch, options,
                                    shape.layout, 0, (is_backward ? 4.0 : 2.0) * named.pattern.nonzeros() * shape.batch,
                                    times});
    }
    return all;
}

std::string LayerTimes::summary() const {
    const std::map<Shape, Results> all = results();
    std::vector<Result> flat;
    for (const auto &[shape, steps] : all) {
        for (const auto &[step, each] : steps) {
            flat.insert(flat.end(), each.begin(), each.end());
        }
    }
    std::vector<std::string> names = names_in(flat);
    names.erase(std::remove_if(names.begin(), names.end(), is_ours), names.end());
    std::vector<text::Row> rows = with_heads({"shape", "step"}, names);
    for (const auto &[shape, steps] : all) {
        for (const auto &[step, each] : steps) {
            rows.push_back({shape.name(), name_of(step)});
            for (const std::string &name : names) {
                rows.back().push_back(mean_speedup(each, name));
            }
        }
    }
    return names.empty() ? ""
                         : "The layer's speed over each peer's, as a geometric mean (of how many patterns)\n" +
                               aligned(rows, 2) + '\n';
}

std::string LayerTimes::tables() const {
    std::string all;
    for (const auto &[shape, steps] : results()) {
        for (const auto &[step, each] : steps) {
            all += name_of(step) + ", " + shape.name() + ", in microseconds\n" + table_in_microseconds(each) + '\n';
        }
    }
    return all;
}

text::Json LayerTimes::json() const {
    text::Json lists = text::Json::object();
    for (const auto &[shape, steps] : results()) {
        for (const auto &[step, each] : steps) {
            text::Json listed = text::Json::parse(json_of(each));
            for (text::Json &result : listed.at("results")) {
                result["pass"] = name_of(step);
                lists[name_of(step)].push_back(result);
            }
        }
    }
    return lists;
}

void LayerTimes::write_plots(const std::filesystem::path &output) const {
    Results shown;
    for (const auto &[shape, steps] : results()) {
        for (const auto &[step, each] : steps) {
            for (const Result &result : each) {
                if (shape.type == LayerCase().type && shape.batch == LayerCase().batch && step != Step::Backward &&
                    time_of(result.times, bench::our_name) != nullptr) {
                    shown[step].push_back(result);
                }
            }
        }
    }
    for (const auto &[step, each] : shown) {
        bench::prepare_folder(output / name_of(step));
        write_report(output / name_of(step), each);
    }
}

}  // namespace spillway::bundle
