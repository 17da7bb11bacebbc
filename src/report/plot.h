#ifndef SPILLWAY_REPORT_PLOT_H
#define SPILLWAY_REPORT_PLOT_H

#include <string>
#include <vector>

namespace spillway::text {

struct Point {
    double x;
    double y;
};

/** Its points are joined in order. Series of one name look alike in every plot. */
struct Series {
    std::string name;
    std::vector<Point> points;
};

struct Axis {
    std::string label;
    /** Values under 1 are then drawn at 1. */
    bool is_logarithmic = false;
};

/** A linear y axis starts at 0. */
struct Plot {
    std::string title;
    Axis x;
    Axis y;
    std::vector<Series> series;
};

/** Three to a row, over one legend. */
std::string svg_of(const std::vector<Plot> &plots);

}  // namespace spillway::text

#endif
