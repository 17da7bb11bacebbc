#include "report/plot.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <iomanip>
#include <sstream>

#include "report/text.h"

namespace spillway::text {
namespace {

constexpr size_t plots_per_row = 3;
constexpr double cell_width = 300;
constexpr double cell_height = 250;
constexpr double left = 52;
constexpr double top = 30;
constexpr double width = cell_width - left - 18;
constexpr double height = cell_height - top - 46;
constexpr double legend_line = 20;

/** Round values that cover some data, and where each value falls between the first and the last. */
class Scale {
public:
    Scale(const Axis &axis, const std::vector<double> &values) : is_logarithmic(axis.is_logarithmic) {
        const auto [least, most] = std::minmax_element(values.begin(), values.end());
        const double low = values.empty() ? 0 : warp(*least);
        const double high = values.empty() ? 1 : warp(*most);
        const double rough = high > low ? (high - low) / 5 : 1;
        const double decade = std::pow(10, std::floor(std::log10(rough)));
        step = is_logarithmic ? std::ceil(rough)
                              : decade * (rough <= decade       ? 1
                                          : rough <= 2 * decade ? 2
                                          : rough <= 5 * decade ? 5
                                                                : 10);
        first = std::floor(low / step) * step;
        steps = std::max(1, static_cast<int>(std::ceil((high - first) / step)));
    }

    double fraction(double value) const {
        return (warp(value) - first) / (step * steps);
    }

    std::string label(int tick) const {
        const double value = first + tick * step;
        if (!is_logarithmic) {
            return with_decimals(value, std::max(0, -static_cast<int>(std::floor(std::log10(step)))));
        }
        constexpr std::array suffixes = {"", "k", "M", "G", "T", "P", "E", "Z"};
        const auto power = static_cast<size_t>(value);
        return "1" + std::string(power % 3, '0') + suffixes.at(power / 3);
    }

    int steps;

private:
    double warp(double value) const {
        return is_logarithmic ? std::log10(std::max(value, 1.0)) : value;
    }

    bool is_logarithmic;
    double first;
    double step;
};

class Canvas {
public:
    Canvas() {
        body.imbue(std::locale::classic());
        body << std::fixed << std::setprecision(1);
    }

    void add(const Plot &plot) {
        const size_t row = plots / plots_per_row;
        const Point corner{static_cast<double>(plots % plots_per_row) * cell_width + left,
                           static_cast<double>(row) * cell_height + top};
        plots++;
        std::vector<double> xs;
        std::vector<double> ys(plot.y.is_logarithmic ? 0 : 1);
        for (const Series &series : plot.series) {
            for (const Point &point : series.points) {
                xs.push_back(point.x);
                ys.push_back(point.y);
            }
        }
        const Scale across(plot.x, xs);
        const Scale up(plot.y, ys);
        add_frame(plot, corner, across, up);
        for (const Series &series : plot.series) {
            std::vector<Point> places = series.points;
            for (Point &point : places) {
                point = {corner.x + across.fraction(point.x) * width, corner.y + (1 - up.fraction(point.y)) * height};
            }
            add_series(style_of(series.name), places);
        }
    }

    std::string finish() {
        const size_t columns = std::clamp<size_t>(plots, 1, plots_per_row);
        const auto rows_of = [&](size_t count) {
            return std::ceil(static_cast<double>(count) / static_cast<double>(columns));
        };
        const double legend_top = rows_of(plots) * cell_height;
        for (size_t i = 0; i < names.size(); i++) {
            const Point place{static_cast<double>(i % columns) * cell_width + left,
                              legend_top + (rows_of(i + 1) - 0.5) * legend_line};
            add_series(i, {place});
            add_text({place.x + 12, place.y + 4}, names[i], "");
        }
        return R"(<svg xmlns="http://www.w3.org/2000/svg" width=")" +
               with_decimals(static_cast<double>(columns) * cell_width, 0) + R"(" height=")" +
               with_decimals(legend_top + (rows_of(names.size()) + 0.5) * legend_line, 0) +
               R"(" font-family="sans-serif" font-size="11" fill="#1f2328">)"
               "\n"
               R"(<rect width="100%" height="100%" fill="#fff"/>)"
               "\n" +
               body.str() + "</svg>\n";
    }

private:
    void add_frame(const Plot &plot, Point corner, const Scale &across, const Scale &up) {
        const char *centred = R"(text-anchor="middle")";
        add_text({corner.x, corner.y - 10}, plot.title, R"(font-weight="bold" font-size="12")");
        for (int tick = 0; tick <= across.steps; tick++) {
            const double x = corner.x + width * tick / across.steps;
            add_line({{x, corner.y}, {x, corner.y + height}}, "#e1e4e8");
            add_text({x, corner.y + height + 15}, across.label(tick), centred);
        }
        for (int tick = 0; tick <= up.steps; tick++) {
            const double y = corner.y + height - height * tick / up.steps;
            add_line({{corner.x, y}, {corner.x + width, y}}, "#e1e4e8");
            add_text({corner.x - 5, y + 4}, up.label(tick), R"(text-anchor="end")");
        }
        add_text({corner.x + width / 2, corner.y + height + 31}, plot.x.label, centred);
        add_text({-corner.y - height / 2, corner.x - 38}, plot.y.label,
                 R"~(text-anchor="middle" transform="rotate(-90)")~");
    }

    size_t style_of(const std::string &name) {
        const auto style = static_cast<size_t>(std::find(names.begin(), names.end(), name) - names.begin());
        if (style == names.size()) {
            names.push_back(name);
        }
        return style;
    }

    void add_series(size_t style, const std::vector<Point> &places) {
        // Okabe and Ito's colours, which the colour-blind can tell apart.
        constexpr std::array colours = {"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000"};
        constexpr std::array marks = {"m-3-3h6v6h-6z", "m0-5l4.5 8h-9z", "m0-5l5 5l-5 5l-5-5z", "m0 5l4.5-8h-9z"};
        const char *colour = colours.at(style % colours.size());
        if (places.size() > 1) {
            add_line(places, colour);
        }
        for (const Point &place : places) {
            body << "<path d=\"M" << place.x << ' ' << place.y << marks.at(style % marks.size()) << "\" fill=\""
                 << colour << "\"/>\n";
        }
    }

    void add_line(const std::vector<Point> &places, const char *colour) {
        body << R"(<polyline fill="none" stroke=")" << colour << R"(" points=")";
        for (const Point &place : places) {
            body << place.x << ',' << place.y << ' ';
        }
        body << "\"/>\n";
    }

    void add_text(Point place, const std::string &words, const char *attributes) {
        body << "<text x=\"" << place.x << "\" y=\"" << place.y << "\" " << attributes << '>' << xml_text(words)
             << "</text>\n";
    }

    std::ostringstream body;
    std::vector<std::string> names;
    size_t plots = 0;
};

}  // namespace

std::string svg_of(const std::vector<Plot> &plots) {
    Canvas canvas;
    for (const Plot &plot : plots) {
        canvas.add(plot);
    }
    return canvas.finish();
}

}  // namespace spillway::text
