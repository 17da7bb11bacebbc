// Trains a two-layer network at 90% sparsity, pruning and regrowing as it goes, and a dense one beside it.
// scripts/train.sh runs it on the Optical Recognition of Handwritten Digits data of E. Alpaydin and
// C. Kaynak (UCI Machine Learning Repository), as scikit-learn ships it.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <iostream>
#include <numeric>
#include <random>

#include <spillway/sparse/layer.h>

#include "workloads/patterns.h"

namespace {

using namespace spillway::sparse;

constexpr int pixels = 64;
constexpr int hidden_units = 512;
constexpr int classes = 10;
constexpr int epochs = 40;
constexpr size_t batch = 64;
constexpr float learning_rate = 0.1F;
constexpr float momentum = 0.9F;

struct Digit {
    std::vector<float> image;
    size_t label = 0;
};

using Digits = std::vector<Digit>;

/** Each line has 64 pixels from 0 to 16, and then the digit. */
Digits read_digits(std::istream &csv) {
    Digits digits;
    while (!(csv >> std::ws).eof()) {
        Digit digit{std::vector<float>(pixels)};
        for (float &pixel : digit.image) {
            (csv >> pixel).ignore();
            pixel /= 16;
        }
        if (!(csv >> digit.label) || digit.label >= classes) {
            throw Error("line " + std::to_string(digits.size() + 1) + " is not 64 pixels and a digit");
        }
        digits.push_back(digit);
    }
    if (digits.size() < batch) {
        throw Error("expected the digits on standard input; run scripts/train.sh");
    }
    return digits;
}

Tensor images_of(const Digits &digits) {
    std::vector<float> values;
    for (const Digit &digit : digits) {
        values.insert(values.end(), digit.image.begin(), digit.image.end());
    }
    Tensor images(static_cast<int>(digits.size()), pixels);
    images.assign(values);
    return images;
}

/** A layer with its bias, trained by SGD with momentum. */
class Trainable {
public:
    Trainable(int outputs, int inputs, double density, unsigned seed)
        : layer(spillway::workloads::random_matrix(
              spillway::workloads::uneven_pattern(outputs, inputs, density, seed, {}, 0), seed)),
          velocity(layer.weights().pattern()), bias(1, outputs), bias_velocity(1, outputs) {
        // Scaled to the inputs that a unit really has.
        layer.combine(layer.weights(), static_cast<float>(std::sqrt(3 / (density * inputs))), velocity, 0);
    }

    Tensor forward(const Tensor &x, bool relu) {
        Tensor y(x.batch(), layer.outputs());
        layer.forward(x, y, {bias, relu});
        return y;
    }

    /** The first layer has no use for dX. */
    void step(const Tensor &x, const Tensor &dy, Tensor *dx = nullptr) {
        layer.combine(velocity, momentum, velocity, 0);
        if (dx != nullptr) {
            layer.backward(x, dy, *dx, velocity, Write::Add);
        } else {
            layer.grad_w(x, dy, velocity, Write::Add);
        }
        layer.combine(layer.weights(), 1, velocity, -learning_rate);
        layer.combine(bias_velocity, momentum, bias_velocity, 0);
        layer.grad_bias(dy, bias_velocity, Write::Add);
        layer.combine(bias, 1, bias_velocity, -learning_rate);
    }

    /** Moves the weakest entries to where the gradient is strongest. Returns how many moved. */
    size_t regrow(const Tensor &x, const Tensor &dy, double fraction) {
        Coo entries = to_coo(layer.weights());
        const Coo grown = layer.largest_gradients(x, dy, static_cast<int>(fraction * velocity.pattern().nonzeros()));
        std::vector<size_t> weakest(entries.values.size());
        std::iota(weakest.begin(), weakest.end(), 0);
        std::stable_sort(weakest.begin(), weakest.end(),
                         [&](size_t a, size_t b) { return std::abs(entries.values[a]) < std::abs(entries.values[b]); });
        for (size_t i = 0; i < grown.values.size(); i++) {
            entries.row_indices[weakest[i]] = grown.row_indices[i];
            entries.column_indices[weakest[i]] = grown.column_indices[i];
        }
        velocity = layer.change_pattern(from_coo(entries).pattern()).carry(velocity);
        return grown.values.size();
    }

    Layer layer;

private:
    Matrix velocity;
    Tensor bias;
    Tensor bias_velocity;
};

class Network {
public:
    explicit Network(double density)
        : first(hidden_units, pixels, density, 1), second(classes, hidden_units, density, 2) {}

    /** Returns the batch's total loss. */
    double train(const Digits &digits, double regrown_fraction) {
        const Tensor x = images_of(digits);
        const Tensor hidden = first.forward(x, true);
        Tensor scores = second.forward(hidden, false);
        const double loss = replace_with_gradient(scores, digits);
        Tensor dhidden(x.batch(), hidden_units);
        second.step(hidden, scores, &dhidden);
        first.layer.grad_relu(hidden, dhidden, dhidden);
        first.step(x, dhidden);
        if (regrown_fraction > 0) {
            regrown += first.regrow(x, dhidden, regrown_fraction) + second.regrow(hidden, scores, regrown_fraction);
        }
        return loss;
    }

    double accuracy(const Digits &digits) {
        const std::vector<float> scores = second.forward(first.forward(images_of(digits), true), false).values();
        double right = 0;
        for (size_t i = 0; i < digits.size(); i++) {
            const float *own = &scores[i * classes];
            right += std::max_element(own, own + classes) == own + digits[i].label ? 1 : 0;
        }
        return 100 * right / static_cast<double>(digits.size());
    }

    int weights() const {
        return first.layer.weights().pattern().nonzeros() + second.layer.weights().pattern().nonzeros();
    }

    size_t regrown = 0;

private:
    /** Of the mean cross-entropy of the scores' softmax. */
    static double replace_with_gradient(Tensor &scores, const Digits &digits) {
        std::vector<float> values = scores.values();
        double loss = 0;
        for (size_t i = 0; i < digits.size(); i++) {
            float *own = &values[i * classes];
            const float most = *std::max_element(own, own + classes);
            std::transform(own, own + classes, own, [&](float score) { return std::exp(score - most); });
            const float total = std::accumulate(own, own + classes, 0.0F);
            loss -= std::log(own[digits[i].label] / total);
            own[digits[i].label] -= total;
            std::transform(own, own + classes, own, [&](float share) { return share / total / batch; });
        }
        scores.assign(values);
        return loss;
    }

    Trainable first;
    Trainable second;
};

bool compare(Digits digits) {
    std::mt19937 random(1);
    std::shuffle(digits.begin(), digits.end(), random);
    const Digits held_out(digits.end() - static_cast<ptrdiff_t>(digits.size() / 4), digits.end());
    digits.resize(digits.size() - held_out.size());
    Network sparse(0.1);
    Network dense(1);
    std::printf("Digits by E. Alpaydin and C. Kaynak (UCI), from scikit-learn: %zu to train on, %zu held out.\n",
                digits.size(), held_out.size());
    std::printf("The sparse network has %d weights, and the dense one %d.\n\n", sparse.weights(), dense.weights());
    std::printf("epoch  sparse loss  regrown  sparse accuracy  dense accuracy\n");
    for (int epoch = 1; epoch <= epochs; epoch++) {
        std::shuffle(digits.begin(), digits.end(), random);
        // Less moves as training goes on, and nothing in its last quarter.
        const double fraction = std::max(0.0, 0.3 * (1 - epoch / (0.75 * epochs)));
        double loss = 0;
        for (size_t first = 0; first < digits.size(); first += batch) {
            const Digits some(&digits[first], &digits[first] + std::min(batch, digits.size() - first));
            loss += sparse.train(some, first == 0 ? fraction : 0);
            dense.train(some, 0);
        }
        std::printf("%5d  %11.4f  %7zu  %14.1f%%  %13.1f%%\n", epoch, loss / static_cast<double>(digits.size()),
                    sparse.regrown, sparse.accuracy(held_out), dense.accuracy(held_out));
        std::fflush(stdout);
    }
    return sparse.accuracy(held_out) >= dense.accuracy(held_out) - 2 && dense.accuracy(held_out) > 90;
}

}  // namespace

int main() try {
    if (!compare(read_digits(std::cin))) {
        throw Error("the networks did not both learn to within 2 points of each other");
    }
} catch (const std::exception &error) {
    std::fprintf(stderr, "train_digits: %s\n", error.what());
    return 1;
}
