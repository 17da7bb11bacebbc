#ifndef SPILLWAY_TEST_CUDA_PTX_H
#define SPILLWAY_TEST_CUDA_PTX_H

/** \file
 * PTX as the parser leaves it. Every operand is a register: constants, parameters and %tid get one too.
 */

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace spillway::test::ptx {

constexpr int warp_size = 32;

/** The driver keeps the first bytes of a block's shared memory. */
constexpr int reserved_shared = 1 << 10;

/** One register of a warp. Bits above an instruction's type mean nothing. */
using Lanes = std::array<uint64_t, warp_size>;
using Sources = std::array<const Lanes *, 4>;
using Formula = std::function<void(const Sources &, Lanes &result)>;

/** What a kernel or its host did wrong. */
struct Fault : std::runtime_error {
    using std::runtime_error::runtime_error;
};

struct Type {
    char kind = 'b';  // b, u, s or f, as in PTX, and h for bfloat16
    int bits = 0;
    bool is_pair = false;  // two of them in 32 bits

    bool is_float() const {
        return kind == 'f' || kind == 'h';
    }

    /** To 64 bits, by sign or by zeros. */
    uint64_t extend(uint64_t value) const {
        const int unused = 64 - bits;
        return kind == 's' ? static_cast<uint64_t>(static_cast<int64_t>(value << unused) >> unused)
                           : value << unused >> unused;
    }
};

/** The top bits of a generic address say which memory it is in. Each allocation has a window to itself. */
enum Window : uint64_t { Generic, Shared, Local, Tables, FirstAllocation };
constexpr int window_bits = 40;

/** The first registers of every kernel. Each of the four is x, y and z. */
enum Special : size_t { ThreadIndex = 0, BlockSize = 3, BlockIndex = 6, GridSize = 9, LaneIndex = 12, Carry, Specials };

struct Instruction {
    enum class Kind { Unknown, Compute, Load, Store, Atomic, Prefetch, Shuffle, Mma, Branch, Barrier, Exit, Trap };
    enum class Direction { Up, Down, Butterfly, Index };
    static constexpr size_t unguarded = SIZE_MAX;

    Kind kind = Kind::Unknown;
    int line = 0;
    std::string text;
    size_t guard = unguarded;
    bool guard_is_negated = false;
    std::vector<size_t> results;
    std::vector<size_t> sources;    // an address comes first
    std::vector<Formula> formulas;  // one for each result
    bool is_move = false;           // ptxas makes no instruction of it

    Type type;
    Window space = Generic;
    uint64_t offset = 0;
    bool is_non_coherent = false;
    uint32_t site = 0;  // of a store, for describe_site
    Direction direction = Direction::Index;
    size_t target = 0;
};

struct Kernel {
    struct Parameter {
        size_t reg;
        size_t bytes;
    };

    std::string name;
    std::vector<Parameter> parameters;
    std::vector<Instruction> instructions;
    size_t registers = Specials;
    std::map<uint64_t, size_t> constants;  // the register of each
    int64_t max_threads = 0;               // its launch bound, if it declares one
    int max_registers = 0;                 // likewise
    uint64_t local_bytes = 0;
    uint64_t local_alignment = 1;
    bool has_compare_and_swap = false;

    std::string describe(const Instruction &instruction) const {
        return "kernel " + name + ", line " + std::to_string(instruction.line) + " (" + instruction.text + ")";
    }
};

struct Module {
    std::vector<Kernel> kernels;
    std::vector<uint8_t> tables;  // its initialized variables
    /** Stock Halide declares no shared memory and starts at 0, in the driver's bytes, which is allowed it here. */
    uint64_t shared_start = 0;
};

/** Throws Fault. An instruction that it doesn't know is kept, and faults if it runs. */
Module parse(const std::string &source);

/** Names the kernel and the line of a store, even after its module is gone. */
const std::string &describe_site(uint32_t site);

}  // namespace spillway::test::ptx

#endif
