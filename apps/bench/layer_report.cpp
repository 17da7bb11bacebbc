#include "bench/layer_case.h"

#include <cmath>

#include "report/files.h"
#include "report/plot.h"
#include "report/text.h"

namespace spillway::bench {
namespace {

using text::with_decimals;

const std::vector<Role> float32_peers = {Role::Sparse, Role::Dense};

/** The rows that agree on these fields, in the order of each group's first. */
std::vector<LayerRows> grouped_by(const LayerRows &rows, const std::vector<const char *> &fields) {
    std::map<std::string, size_t> places;
    std::vector<LayerRows> groups;
    for (const Json &row : rows) {
        std::string key;
        for (const char *field : fields) {
            key += row.at(field).dump() + ',';
        }
        const size_t place = places.emplace(key, places.size()).first->second;
        groups.resize(places.size());
        groups[place].push_back(row);
    }
    return groups;
}

std::vector<std::string> contenders_in(const LayerRows &rows, Role first = Role::Planned) {
    std::vector<std::string> names;
    for (const Json &row : rows) {
        for (const Json &time : row.at("times")) {
            if (time.at("role").get<Role>() >= first && std::count(names.begin(), names.end(), time.at("name")) == 0) {
                names.push_back(time.at("name"));
            }
        }
    }
    return names;
}

/** NaN if that contender has no time. */
double figure_of(const Json &row, const std::string &name, const char *field) {
    for (const Json &time : row.at("times")) {
        if (time.at("name") == name) {
            return time.at(field);
        }
    }
    return NAN;
}

double ours(const Json &row, const char *field) {
    return row.at("times").front().at(field);
}

std::string cell(double value, int decimals) {
    return std::isnan(value) ? "-" : with_decimals(value, decimals);
}

std::string threads_of(const Json &row) {
    return row.at("threads") == 0 ? "all" : row.at("threads").dump();
}

/** Of the first columns, `words` are to the left. A column with no figure is left out. */
std::string aligned(std::vector<text::Row> lines, size_t words) {
    for (size_t column = lines.front().size(); column-- > words;) {
        if (std::all_of(lines.begin() + 1, lines.end(), [&](const text::Row &line) { return line[column] == "-"; })) {
            for (text::Row &line : lines) {
                line.erase(line.begin() + static_cast<ptrdiff_t>(column));
            }
        }
    }
    return text::aligned(lines, std::string(words, 'l') + std::string(lines.front().size() - words, 'r'));
}

/** A series for each contender, of its geometric mean at each x. */
text::Plot plot_against(const text::Axis &axis, const std::function<double(const Json &)> &x_of,
                        const std::string &title, const LayerRows &rows) {
    const std::string threads = threads_of(rows.front());
    text::Plot plot{
        title + ", " + threads + (threads == "1" ? " thread" : " threads"), axis, {"GFLOP/s on the nonzeros"}, {}};
    for (const std::string &name : contenders_in(rows)) {
        std::map<double, std::vector<double>> speeds;
        for (const Json &row : rows) {
            if (const double speed = figure_of(row, name, "gflops"); !std::isnan(speed)) {
                speeds[x_of(row)].push_back(speed);
            }
        }
        plot.series.push_back({name, {}});
        for (const auto &[x, each] : speeds) {
            plot.series.back().points.push_back({x, geometric_mean(each)});
        }
    }
    return plot;
}

std::string plot_of(const LayerRows &all) {
    const LayerRows rows = grouped_by(all, {"group", "block", "type", "layout"}).front();
    const std::vector<LayerRows> batches = grouped_by(rows, {"batch"});
    std::vector<text::Plot> plots;
    for (const LayerRows &shown : grouped_by(batches.front(), {"threads", "pass"})) {
        const std::string title =
            shown.front().at("pass").get<std::string>() + ", batch " + shown.front().at("batch").dump();
        const auto percent = [](const Json &row) { return std::round(100 * sparsity_of(row)); };
        plots.push_back(plot_against({"sparsity (%)"}, percent, title, shown));
    }
    for (const LayerRows &shown : grouped_by(rows, {"threads", "pass"})) {
        if (shown.front().at("pass") == "forward" && grouped_by(shown, {"batch"}).size() > 1) {
            const auto batch = [](const Json &row) { return row.at("batch").get<double>(); };
            plots.push_back(plot_against({"batch", true}, batch, "forward", shown));
        }
    }
    return text::svg_of(plots);
}

/** The layer's speed in this row over that in the row that differs from it only in having `value`. */
double speed_over_row(const LayerRows &rows, const Json &row, const char *field, const Json &value) {
    Json wanted = row;
    wanted[field] = value;
    const auto is_wanted = [&](const Json &other) {
        const auto items = other.items();
        return std::all_of(items.begin(), items.end(), [&](const auto &item) {
            return item.key() == "times" || item.value() == wanted.at(item.key());
        });
    };
    const auto found = row.at(field) == value ? rows.end() : std::find_if(rows.begin(), rows.end(), is_wanted);
    return found == rows.end() ? NAN : ours(row, "gflops") / ours(*found, "gflops");
}

}  // namespace

LayerRows joined(const LayerRows &rows) {
    LayerRows all;
    for (const LayerRows &parts :
         grouped_by(rows, {"pattern", "nonzeros", "group", "block", "type", "layout", "batch", "threads", "pass"})) {
        Json times = Json::array();
        for (const Json &part : parts) {
            for (const Json &time : part.at("times")) {
                times.insert(time.at("role") == Role::Planned ? times.begin() : times.end(), time);
            }
        }
        if (!times.empty() && times.front().at("role") == Role::Planned) {
            all.emplace_back(parts.front())["times"] = times;
        }
    }
    return all;
}

double speed_over(const Json &row, const std::vector<Role> &roles) {
    double best = NAN;
    for (const Json &time : row.at("times")) {
        if (std::count(roles.begin(), roles.end(), time.at("role").get<Role>()) != 0) {
            best = std::fmin(best, time.at("seconds").get<double>());
        }
    }
    return best / ours(row, "seconds");
}

double sparsity_of(const Json &row) {
    return 1 - row.at("nonzeros").get<double>() /
                   std::max(row.at("rows").get<double>() * row.at("columns").get<double>(), 1.0);
}

std::string table_of(const LayerRows &rows) {
    const std::vector<std::string> names = contenders_in(rows);
    std::vector<text::Row> lines = {
        {"pattern", "pass", "type", "layout", "plan", "sparsity", "batch", "threads", "packing (ms)", "time (ms)"}};
    lines.front().insert(lines.front().end(), names.begin(), names.end());
    lines.front().emplace_back("speed-up");
    for (const Json &row : rows) {
        lines.push_back({row.at("pattern"), row.at("pass"), row.at("type"), row.at("layout"),
                         row.at("times").front().at("way"), with_decimals(100 * sparsity_of(row), 1) + "%",
                         row.at("batch").dump(), threads_of(row), with_decimals(ours(row, "packing_seconds") * 1e3, 2),
                         with_decimals(ours(row, "seconds") * 1e3, 4)});
        for (const std::string &name : names) {
            lines.back().push_back(cell(figure_of(row, name, "gflops"), 1));
        }
        lines.back().push_back(cell(speed_over(row, float32_peers), 2));
    }
    return "Speeds are in GFLOP/s, counting only W's entries. Each result equals a float64 loop's.\n\n" +
           aligned(lines, 5);
}

std::string summary_of(const LayerRows &rows) {
    using Figure = std::function<double(const Json &)>;
    std::vector<std::pair<std::string, Figure>> columns = {
        {"GFLOP/s", [](const Json &row) { return ours(row, "gflops"); }},
        {"bytes/entry", [](const Json &row) { return ours(row, "bytes") / row.at("nonzeros").get<double>(); }},
        {"1 thread", [&](const Json &row) { return speed_over_row(rows, row, "threads", 1); }},
        {"float32", [&](const Json &row) { return speed_over_row(rows, row, "type", "float32"); }},
        {"best forced", [](const Json &row) { return speed_over(row, {Role::Forced}); }},
        {"best dense float32", [](const Json &row) { return speed_over(row, {Role::Dense}); }},
        {"best float32 peer", [](const Json &row) { return speed_over(row, float32_peers); }}};
    for (const std::string &name : contenders_in(rows, Role::Sparse)) {
        columns.emplace_back(
            name, [name](const Json &row) { return figure_of(row, name, "seconds") / ours(row, "seconds"); });
    }
    std::vector<text::Row> lines = {{"patterns", "type", "layout", "step", "batch", "threads"}};
    for (const auto &column : columns) {
        lines.front().push_back(column.first);
    }
    for (const LayerRows &group : grouped_by(rows, {"group", "type", "layout", "batch", "threads", "pass"})) {
        const Json &first = group.front();
        lines.push_back({std::to_string(group.size()) + " " + first.at("group").get<std::string>(), first.at("type"),
                         first.at("layout"), first.at("pass"), first.at("batch").dump(), threads_of(first)});
        for (const auto &column : columns) {
            std::vector<double> values(group.size());
            std::transform(group.begin(), group.end(), values.begin(), column.second);
            values.erase(std::remove_if(values.begin(), values.end(), [](double value) { return std::isnan(value); }),
                         values.end());
            lines.back().push_back(values.empty() ? "-"
                                                  : cell(geometric_mean(values), 2) + " (" +
                                                        cell(*std::min_element(values.begin(), values.end()), 2) + ")");
        }
    }
    return "The layer's speed and memory, and then its speed over each of the others: the geometric mean (and the "
           "least).\n\n" +
           aligned(lines, 4);
}

void write_layer_report(const std::string &folder, const LayerRows &rows) {
    if (!rows.empty()) {
        text::write_report(folder + "/sparse", table_of(rows), text::written({{"results", rows}}), plot_of(rows));
    }
}

}  // namespace spillway::bench
