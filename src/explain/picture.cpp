// A plan as a picture: a panel for each arena, with time across and space upward.

#include <algorithm>
#include <map>
#include <set>
#include <sstream>

#include "explain/text.h"

namespace spillway {
namespace {

using namespace text;

constexpr int picture_width = 880;
constexpr int margin = 16;
constexpr int plot_left = 84;
constexpr int plot_width = picture_width - plot_left - margin;
constexpr int line_height = 20;
constexpr int character_width = 7;

class Picture {
public:
    void add(const LaunchPlan &launch) {
        add_line(launch.name + " on " + name_of(launch.api), "font-weight=\"bold\" font-size=\"15\"");
        add_line(summary_of(launch) + (launch.problem.empty() ? "" : "; fails: " + launch.problem), "");
        std::map<int, std::vector<const FuncPlan *>> arenas;
        std::string in_registers;
        for (const FuncPlan &func : launch.funcs) {
            if (func.space == FuncPlan::Space::Registers) {
                in_registers += (in_registers.empty() ? "In registers: " : ", ") + func.func;
            } else {
                arenas[func.arena].push_back(&func);
            }
        }
        for (const auto &arena : arenas) {
            add_arena(arena.second, launch);
        }
        if (!in_registers.empty()) {
            add_line(in_registers, "");
        }
        bottom += margin;
    }

    std::string finish() const {
        std::ostringstream svg;
        svg << R"(<svg xmlns="http://www.w3.org/2000/svg" width=")" << picture_width << R"(" height=")" << bottom
            << R"(" font-family="sans-serif" font-size="12" fill="#1f2328">)" << '\n'
            << R"(<rect width="100%" height="100%" fill="#fff"/>)" << '\n'
            << body.str() << "</svg>\n";
        return svg.str();
    }

private:
    void add_text(int x, int y, const std::string &words, const std::string &attributes) {
        body << "<text x=\"" << x << "\" y=\"" << y << "\" " << attributes << ">" << xml_text(words) << "</text>\n";
    }

    void add_line(const std::string &words, const std::string &attributes) {
        bottom += line_height;
        add_text(margin, bottom, words, attributes);
    }

    void add_box(int x, int y, int width, int height, const char *paint, const std::string &tooltip) {
        body << "<rect x=\"" << x << "\" y=\"" << y << "\" width=\"" << width << "\" height=\"" << height << "\" "
             << paint << "><title>" << xml_text(tooltip) << "</title></rect>\n";
    }

    void add_arena(const std::vector<const FuncPlan *> &funcs, const LaunchPlan &launch) {
        const FuncPlan &first = *funcs.front();
        const bool is_shared = first.space == FuncPlan::Space::Shared;
        // A block's arenas share one axis of time, so that their panels line up.
        std::set<int> steps;
        for (const FuncPlan &func : launch.funcs) {
            if (func.owner == first.owner && func.space != FuncPlan::Space::Registers) {
                steps.insert({func.first_step, func.last_step});
            }
        }
        int64_t top = 1;
        for (const FuncPlan *func : funcs) {
            top = std::max(top, func->offset + func->bytes);
        }
        bottom += line_height / 2;
        add_line(std::string(is_shared ? "Shared memory" : "The pool") + ", bytes per " + name_of(first.owner) +
                     (is_shared ? " (the limit is " + with_commas(launch.shared_limit) + ")" : ""),
                 "font-weight=\"bold\"");

        const int height = funcs.size() == 1 ? 48 : 112;
        const int floor = bottom + line_height / 2 + height;
        const auto x_of = [&](std::set<int>::const_iterator step) {
            return plot_left +
                   static_cast<int>(std::distance(steps.cbegin(), step) * plot_width / static_cast<int>(steps.size()));
        };
        const auto y_of = [&](int64_t bytes) {
            return floor - static_cast<int>(static_cast<double>(bytes) / static_cast<double>(top) * height);
        };
        add_box(plot_left, floor - height, plot_width, height, R"(fill="#f6f8fa" stroke="#d0d7de")", "free");
        for (const FuncPlan *func : funcs) {
            const int left = x_of(steps.find(func->first_step));
            const int width = x_of(steps.upper_bound(func->last_step)) - left;
            const int upper = y_of(func->offset + func->bytes);
            const int tall = std::max(y_of(func->offset) - upper, 1);
            add_box(left, upper, width, tall,
                    is_shared ? R"(fill="#b6e3ff" stroke="#0969da")" : R"(fill="#ffd8b5" stroke="#bc4c00")",
                    func->func + ": " + with_commas(func->bytes) + " bytes; " + func->reason);
            if (tall >= 12 && width >= static_cast<int>(func->func.size()) * character_width) {
                add_text(left + width / 2, upper + tall / 2 + 4, func->func, R"(text-anchor="middle")");
            }
        }
        add_text(plot_left - 6, floor - height + 10, with_commas(top), R"(text-anchor="end")");
        add_text(plot_left - 6, floor, "0", R"(text-anchor="end")");
        bottom = floor + line_height * 3 / 4;
        add_text(plot_left + plot_width, bottom, "time \u2192", R"(text-anchor="end" fill="#59636e")");
    }

    std::ostringstream body;
    int bottom = margin / 2;
};

}  // namespace

std::string MemoryPlan::svg() const {
    Picture picture;
    for (const LaunchPlan &launch : launches) {
        picture.add(launch);
    }
    return picture.finish();
}

}  // namespace spillway
