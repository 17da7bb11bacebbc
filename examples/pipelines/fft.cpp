#include <cmath>

#include "pipelines/buffers.h"
#include "pipelines/large_tiles.h"

namespace spillway::workloads {
namespace {

using namespace Halide;

constexpr int fft_points = 8192;
constexpr size_t fft_steps = fft_radices.size();
constexpr int most_twiddles = fft_points / fft_radices.front();

struct Complex {
    Expr real, imaginary;

    Complex operator+(const Complex &other) const {
        return {real + other.real, imaginary + other.imaginary};
    }

    Complex operator-(const Complex &other) const {
        return {real - other.real, imaginary - other.imaginary};
    }

    Complex operator*(const Complex &other) const {
        return {real * other.real - imaginary * other.imaginary, real * other.imaginary + imaginary * other.real};
    }
};

/** A part of exp(-2 pi i turns / whole). */
float root_of_unity(size_t turns, size_t whole, size_t part) {
    const double angle = -2 * M_PI * static_cast<double>(turns) / static_cast<double>(whole);
    return static_cast<float>(part == 0 ? std::cos(angle) : std::sin(angle));
}

/** The sums of a sequence's two halves give the even frequencies, and their rotated differences the odd ones. */
std::vector<Complex> small_transform(const std::vector<Complex> &values) {
    const size_t half = values.size() / 2;
    if (half == 0) {
        return values;
    }
    std::vector<Complex> sums;
    std::vector<Complex> differences;
    for (size_t i = 0; i < half; i++) {
        const Complex gap = values[i] - values[i + half];
        const Complex rotation{root_of_unity(i, 2 * half, 0), root_of_unity(i, 2 * half, 1)};
        sums.push_back(values[i] + values[i + half]);
        differences.push_back(i == 0 ? gap : 2 * i == half ? Complex{gap.imaginary, -gap.real} : gap * rotation);
    }
    const std::array<std::vector<Complex>, 2> by_parity = {small_transform(sums), small_transform(differences)};
    std::vector<Complex> frequencies;
    for (size_t k = 0; k < values.size(); k++) {
        frequencies.push_back(by_parity.at(k % 2)[k / 2]);
    }
    return frequencies;
}

/** For each step, each part and each value of the later digits, the rotation of the step's first frequency. */
ImageParam twiddles() {
    std::vector<float> table;
    size_t length = fft_points;
    for (size_t step = 0; step + 1 < fft_steps; length /= static_cast<size_t>(fft_radices.at(step++))) {
        for (size_t part = 0; part < 2; part++) {
            for (size_t later = 0; later < most_twiddles; later++) {
                table.push_back(root_of_unity(later, length, part));
            }
        }
    }
    ImageParam input = input_of(table);
    input.dim(0).set_min(0);
    return input;
}

/** Each step turns one digit of a point's number into the same digit of a frequency's. */
class Transform {
public:
    Transform(const ImageParam &signals, const PipelineSchedule &chosen) : schedule(chosen) {
        Expr point = 0;
        for (size_t d = 0; d < fft_steps; d++) {
            point = point * fft_radices.at(d) + digits.at(d);
        }
        source(all_vars()) = signals(point, part, signal);
    }

    Func build() {
        const bool is_in_place =
            schedule.kind == PipelineSchedule::Fused || schedule.kind == PipelineSchedule::FusedOnCpu;
        std::vector<Func> steps = {add_step(0, source)};
        for (size_t step = 1; step < fft_steps; step++) {
            if (is_in_place && step + 1 < fft_steps) {
                update_in_place(step, steps.front());
            } else {
                steps.push_back(add_step(step, steps.back()));
            }
        }
        Func output = steps.back();
        int stride = 1;
        for (size_t d = 0; d <= fft_steps; d++) {
            const int extent = d < fft_steps ? fft_radices.at(d) : 2;
            output.output_buffer().dim(static_cast<int>(d)).set_bounds(0, extent).set_stride(stride);
            output.bound(d < fft_steps ? digits.at(d) : part, 0, extent);
            stride *= extent;
        }
        is_in_place                                ? fuse(steps.front(), output)
        : schedule.kind == PipelineSchedule::Rival ? in_two_kernels(steps)
                                                   : at_root(steps);
        return output;
    }

private:
    std::vector<Var> all_vars() const {
        return {digits[0], digits[1], digits[2], digits[3], part, signal};
    }

    std::vector<Expr> place(size_t step, const Expr &digit, const Expr &which_part) const {
        std::vector<Expr> coordinates = {digits[0], digits[1], digits[2], digits[3], which_part, signal};
        coordinates[step] = digit;
        return coordinates;
    }

    /** Each frequency's real part, and then its imaginary one. */
    std::vector<Expr> butterfly(size_t step, const Func &before) const {
        std::vector<Complex> values;
        values.reserve(static_cast<size_t>(fft_radices.at(step)));
        for (int digit = 0; digit < fft_radices.at(step); digit++) {
            values.push_back({before(place(step, digit, 0)), before(place(step, digit, 1))});
        }
        values = small_transform(values);
        Expr later = 0;
        for (size_t d = step + 1; d < fft_steps; d++) {
            later = later * fft_radices.at(d) + digits.at(d);
        }
        const int row = static_cast<int>(step) * 2 * most_twiddles;
        // Each power is a product of two halves, which rounds less than a chain of products would.
        std::vector<Complex> powers = {{}, {table(row + later), table(row + most_twiddles + later)}};
        std::vector<Expr> parts;
        for (size_t k = 0; k < values.size(); k++) {
            if (k > 1) {
                powers.push_back(powers[k / 2] * powers[(k + 1) / 2]);
            }
            const Complex value = k == 0 || step + 1 == fft_steps ? values[k] : values[k] * powers[k];
            parts.insert(parts.end(), {value.real, value.imaginary});
        }
        return parts;
    }

    Func add_step(size_t step, const Func &before) {
        std::vector<Var> others = all_vars();
        others.erase(others.begin() + fft_steps);
        others.erase(others.begin() + static_cast<std::ptrdiff_t>(step));
        Func results("butterfly_" + std::to_string(step));
        results(others) = Tuple(butterfly(step, before));
        Func after(step + 1 < fft_steps ? "step_" + std::to_string(step) : "fft");
        after(all_vars()) = mux(digits.at(step) * 2 + part, Tuple(results(others)));
        after.bound(part, 0, 2).bound(digits.at(step), 0, fft_radices.at(step)).unroll(part).unroll(digits.at(step));
        results.compute_at(after, thread);
        return after;
    }

    void update_in_place(size_t step, Func &values) const {
        std::vector<Expr> which_digits;
        std::vector<Expr> which_parts;
        for (int index = 0; index < 2 * fft_radices.at(step); index++) {
            which_digits.emplace_back(index / 2);
            which_parts.emplace_back(index % 2);
        }
        values(place(step, scatter(which_digits), scatter(which_parts))) = gather(butterfly(step, values));
    }

    /** A thread for each butterfly, with `order[0]` fastest. A CPU has them in turn. */
    void spread(Stage stage, const std::array<Var, 3> &order, int threads) const {
        stage.reorder(order[0], order[1], order[2]).fuse(order[0], order[1], thread).fuse(thread, order[2], thread);
        if (schedule.kind == PipelineSchedule::Root || schedule.kind == PipelineSchedule::Fused ||
            schedule.kind == PipelineSchedule::Rival) {
            stage.split(thread, Var("turn"), thread, threads, TailStrategy::RoundUp).gpu_threads(thread);
        }
    }

    void spread_step(Func func, size_t step, const std::array<Var, 3> &order, int threads) const {
        func.reorder(part, digits.at(step), order[0], order[1], order[2]);
        spread(func, order, threads);
    }

    void at_root(const std::vector<Func> &steps) const {
        const auto &[d0, d1, d2, d3] = digits;
        const std::array<std::array<Var, 3>, fft_steps> orders = {
            {{d3, d2, d1}, {d3, d2, d0}, {d0, d3, d1}, {d0, d1, d2}}};
        for (size_t step = 0; step < fft_steps; step++) {
            Func func = steps[step];
            spread_step(func.compute_root(), step, orders.at(step), 256);
            if (step < 3) {
                step == 0   ? func.reorder_storage(d3, d2, d1, d0)
                : step == 1 ? func.reorder_storage(d3, d0, d2, d1)
                            : func;
            }
            schedule.kind == PipelineSchedule::Root ? func.gpu_blocks(signal) : func.parallel(signal);
        }
    }

    void fuse(Func values, Func output) const {
        constexpr int threads = 512;
        const auto &[d0, d1, d2, d3] = digits;
        schedule.kind == PipelineSchedule::Fused ? output.gpu_blocks(signal) : output.parallel(signal);
        // With rows of 17, a warp's threads are in different banks whether they differ in the first digit or the last.
        values.compute_at(output, signal)
            .store_in(schedule.memory)
            .reorder_storage(d0, d3, d2, d1)
            .align_storage(d0, 17);
        spread_step(values, 0, {d3, d2, d1}, threads);
        spread(values.update(0), {d3, d2, d0}, threads);
        spread(values.update(1), {d0, d3, d1}, threads);
        spread_step(output, 3, {d0, d1, d2}, threads);
    }

    /** Each kernel takes half or a quarter of a signal, along a digit that its two steps leave alone. */
    void in_two_kernels(std::vector<Func> steps) const {
        constexpr int threads = 256;
        const auto &[d0, d1, d2, d3] = digits;
        const Var piece("piece");
        steps[1]
            .compute_root()
            .reorder_storage(d3, d2, d1, d0)
            .split(d2, piece, d2, 4)
            .reorder(part, d1, d3, d2, d0, piece);
        spread(steps[1].gpu_blocks(piece, signal), {d3, d2, d0}, threads);
        spread_step(steps[0].compute_at(steps[1], piece).reorder_storage(d3, d2, d1, d0), 0, {d3, d2, d1}, threads);
        steps[3].split(d1, piece, d1, 2).reorder(part, d3, d0, d1, d2, piece);
        spread(steps[3].gpu_blocks(piece, signal), {d0, d1, d2}, threads);
        steps[2].compute_at(steps[3], piece).reorder_storage(d0, d1, d3, d2).align_storage(d0, 18);
        spread_step(steps[2], 2, {d3, d0, d1}, threads);
    }

    const PipelineSchedule &schedule;
    const std::array<Var, fft_steps> digits = {Var("d0"), Var("d1"), Var("d2"), Var("d3")};
    const Var part{"part"}, signal{"signal"}, thread{"thread"};
    const ImageParam table = twiddles();
    Func source{"source"};
};

}  // namespace

Func fft(const ImageParam &signals, const PipelineSchedule &schedule) {
    ImageParam(signals).dim(0).set_bounds(0, fft_points).dim(1).set_bounds(0, 2).set_stride(fft_points);
    return Transform(signals, schedule).build();
}

}  // namespace spillway::workloads
