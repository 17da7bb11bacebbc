#ifndef SPILLWAY_FILES_NPY_VALUES_H
#define SPILLWAY_FILES_NPY_VALUES_H

/** \file
 * The data of a .npy array, converted a chunk at a time, so that a reader holds only what it keeps.
 */

#include <algorithm>
#include <functional>

#include "files/npy_header.h"

namespace spillway::sparse::files {

/** In the file's order. Spare places read as zeros. It must not outlive its Input. */
template<typename Value>
class NpyValues {
public:
    /** Reads and converts the next `count` values, and checks the end of the input when it gets there. */
    using Load = std::function<void(size_t count, Value *to)>;

    NpyValues(size_t count, Load loader) : unloaded(count), load(std::move(loader)) {
        refill();
    }

    /** One must be left. */
    Value next() {
        if (position == chunk.size()) {
            refill();
        }
        return chunk[position++];
    }

    /** Skips `count` values, which must be left. */
    void skip(size_t count) {
        while (count > chunk.size() - position) {
            count -= chunk.size() - position;
            refill();
        }
        position += count;
    }

    /** Skips the rest, which is still checked. */
    void finish() {
        skip(chunk.size() - position + unloaded);
    }

    /** Takes the next `count`, which must be left. Memory follows the bytes that are there, not that count. */
    void append_to(std::vector<Value> &values, size_t count) {
        while (count > 0) {
            if (position == chunk.size()) {
                refill();
            }
            const size_t some = std::min(count, chunk.size() - position);
            values.insert(values.end(), chunk.data() + position, chunk.data() + position + some);
            position += some;
            count -= some;
        }
    }

private:
    void refill() {
        chunk.resize(std::min(unloaded, size_t{32} << 10U));
        load(chunk.size(), chunk.data());
        unloaded -= chunk.size();
        position = 0;
    }

    size_t unloaded;
    Load load;
    std::vector<Value> chunk;
    size_t position = 0;
};

/** Each takes what follows a header, and refuses a type that it can't convert. */
// @{
NpyValues<float> npy_reals(Input &input, const NpyHeader &header);
NpyValues<int32_t> npy_indices(Input &input, const NpyHeader &header);
NpyValues<int32_t> npy_signed_indices(Input &input, const NpyHeader &header);
std::string read_npy_word(Input &input, const NpyHeader &header);
// @}

/** numpy.save makes a sparse matrix one object with no dimensions, and its type says more than its shape. */
void refuse_pickle(const Input &input, const NpyHeader &header);

}  // namespace spillway::sparse::files

#endif
