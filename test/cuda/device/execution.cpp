// Control flow. Lanes that part take turns, earliest instruction first, and so meet again where their paths do.

#include "cuda/device/execution.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <random>

#include "cuda/device/accesses.h"
#include "cuda/device/mma.h"

namespace spillway::test::ptx {
namespace {

using Kind = Instruction::Kind;

/** The lanes that are at each instruction. */
using Paths = std::map<size_t, Mask>;

struct Warp {
    Registers registers;
    uint32_t first_thread = 0;
    Mask lanes = 0;
    int64_t instructions = 0;  // in this block
    Paths running, at_shuffle, at_barrier;
};

Extents position_of(uint64_t index, const Extents &extents) {
    return {static_cast<uint32_t>(index % extents[0]), static_cast<uint32_t>(index / extents[0] % extents[1]),
            static_cast<uint32_t>(index / extents[0] / extents[1])};
}

/** Kept between launches, since the registers are large. */
std::array<Warp, 32> &all_warps() {
    static auto *warps = new std::array<Warp, 32>;
    return *warps;
}

size_t source_lane(Instruction::Direction direction, size_t lane, uint64_t operand, uint64_t control) {
    const auto own = static_cast<int>(lane);
    const auto step = static_cast<int>(operand & 31);
    const auto segment = static_cast<int>(control >> 8 & 31);
    const int bound = (own & segment) | (static_cast<int>(control & 31) & ~segment);
    const std::array<int, 4> sources = {own - step, own + step, own ^ step, (own & segment) | (step & ~segment)};
    const int source = sources.at(static_cast<size_t>(direction));
    const bool is_inside = direction == Instruction::Direction::Up ? source >= bound : source <= bound;
    return is_inside ? static_cast<size_t>(source) : lane;
}

/** A lane that takes no part gives an undefined value. */
void shuffle(const Instruction &instruction, Registers &registers, Mask lanes) {
    std::array<Value, warp_size> received;
    for_each_lane(lanes, [&](size_t lane) {
        const Value operand = registers.get(instruction.sources.at(1), lane);
        const size_t source =
            source_lane(instruction.direction, lane, operand.bits, registers.get(instruction.sources.at(2), lane).bits);
        const bool is_defined = (lanes >> source & 1) != 0 && (operand.doubt & 31) == 0;
        received[lane] = is_defined ? registers.get(instruction.sources[0], source) : Value{0, UINT32_MAX};
    });
    for_each_lane(lanes, [&](size_t lane) { registers.set(instruction.results[0], lane, received[lane]); });
}

class Execution {
public:
    Execution(const Launch &to_run, const GlobalMemory &memory, Touched &touched)
        : launch(to_run), kernel(*to_run.kernel), accesses(to_run, memory, touched, counts) {
        const auto threads = static_cast<uint32_t>(count_of(launch.block));
        for (uint32_t first = 0; first < threads; first += warp_size) {
            Warp &warp = all_warps().at(warps.size());
            warps.push_back(&warp);
            warp.first_thread = first;
            warp.lanes = ~Mask{0} >> (warp_size - std::min<uint32_t>(threads - first, warp_size));
            set_constants(warp);
        }
    }

    LaunchCounts run() {
        std::vector<uint32_t> order(count_of(launch.grid));
        std::iota(order.begin(), order.end(), 0);
        std::shuffle(order.begin(), order.end(), random);
        for (const uint32_t index : order) {
            try {
                run_block(position_of(index, launch.grid));
            } catch (const Fault &fault) {
                throw Fault(kernel.describe(*current) + ", in block " + std::to_string(index) + ": " + fault.what());
            }
        }
        counts.kernel = kernel.name;
        counts.blocks = static_cast<int64_t>(order.size());
        counts.threads = static_cast<int64_t>(count_of(launch.block));
        counts.shared_bytes = static_cast<int64_t>(launch.shared_bytes);
        return counts;
    }

private:
    void set_constants(Warp &warp) const {
        Registers &registers = warp.registers;
        registers.reset(kernel.registers);
        for (const auto &[bits, reg] : kernel.constants) {
            registers.fill(reg, bits);
        }
        for (size_t i = 0; i < kernel.parameters.size(); i++) {
            registers.fill(kernel.parameters[i].reg, launch.arguments[i]);
        }
        for (size_t d = 0; d < 3; d++) {
            registers.fill(BlockSize + d, launch.block.at(d));
            registers.fill(GridSize + d, launch.grid.at(d));
            for_each_lane(warp.lanes, [&](size_t lane) {
                registers.set(ThreadIndex + d, lane, {position_of(warp.first_thread + lane, launch.block).at(d)});
                registers.set(LaneIndex, lane, {lane});
            });
        }
    }

    void run_block(const Extents &position) {
        accesses.start_block();
        for (Warp *warp : warps) {
            warp->instructions = 0;
            for (size_t d = 0; d < 3; d++) {
                warp->registers.fill(BlockIndex + d, position.at(d));
            }
        }
        for (std::optional<size_t> start = 0; start; start = after_barrier()) {
            std::shuffle(warps.begin(), warps.end(), random);
            for (Warp *warp : warps) {
                run_warp(*warp, *start);
            }
        }
        for (const Warp *warp : warps) {
            counts.instructions += warp->instructions;
            counts.busiest_warp_instructions = std::max(counts.busiest_warp_instructions, warp->instructions);
        }
    }

    /** Where the block goes on; empty if all its threads have ended. */
    std::optional<size_t> after_barrier() {
        const auto waiting =
            std::find_if(warps.begin(), warps.end(), [](const Warp *warp) { return !warp->at_barrier.empty(); });
        if (waiting == warps.end()) {
            return std::nullopt;
        }
        const size_t barrier = (*waiting)->at_barrier.begin()->first;
        current = &kernel.instructions[barrier];
        for (const Warp *warp : warps) {
            const auto found = warp->at_barrier.find(barrier);
            if (found == warp->at_barrier.end() || found->second != warp->lanes) {
                throw Fault("a divergent barrier: some threads have ended, or wait at another");
            }
        }
        accesses.pass_barrier();
        return barrier + 1;
    }

    /** Until every lane has ended or is at a barrier. A shuffle waits for all the lanes that can still come. */
    void run_warp(Warp &warp, size_t start) {
        warp.running = {{start, warp.lanes}};
        warp.at_shuffle.clear();
        warp.at_barrier.clear();
        while (!warp.running.empty() || !warp.at_shuffle.empty()) {
            const bool shuffles = warp.running.empty();
            Paths &paths = shuffles ? warp.at_shuffle : warp.running;
            const auto [next, lanes] = *paths.begin();
            paths.erase(paths.begin());
            if (shuffles) {
                shuffle(kernel.instructions[next], warp.registers, lanes);
            }
            run_path(warp, shuffles ? next + 1 : next, lanes);
        }
    }

    void run_path(Warp &warp, size_t next, Mask lanes) {
        while (lanes != 0 && (warp.running.empty() || next < warp.running.begin()->first)) {
            current = &kernel.instructions[next];
            warp.instructions += current->is_move ? 0 : 1;
            const Mask chosen = pass_guard(warp.registers, lanes);
            if (current->kind == Kind::Branch && chosen == lanes) {
                next = current->target;
            } else {
                lanes &= chosen != 0 && !step(warp, next, chosen) ? ~chosen : lanes;
                next++;
            }
        }
        if (lanes != 0) {
            warp.running[next] |= lanes;
        }
    }

    Mask pass_guard(const Registers &registers, Mask lanes) const {
        if (current->guard == Instruction::unguarded) {
            return lanes;
        }
        Mask chosen = 0;
        for_each_lane(lanes, [&](size_t lane) {
            const Value guard = registers.get(current->guard, lane);
            if ((guard.doubt & 1) != 0) {
                throw Fault("the condition depends on unwritten memory");
            }
            chosen |= static_cast<Mask>(guard.bits & 1) << lane;
        });
        return current->guard_is_negated ? lanes & ~chosen : chosen;
    }

    /** Returns whether the lanes go on to the next instruction. */
    bool step(Warp &warp, size_t index, Mask lanes) {
        switch (current->kind) {
        case Kind::Compute:
            warp.registers.compute(*current, lanes);
            return true;
        case Kind::Load:
        case Kind::Store:
        case Kind::Atomic:
            accesses.run(*current, warp.registers, lanes, warp.first_thread);
            return true;
        case Kind::Prefetch:
            accesses.prefetch(*current, warp.registers, lanes);
            return true;
        case Kind::Mma:
            multiply_matrices(*current, warp.registers, lanes);
            return true;
        case Kind::Branch:
            warp.running[current->target] |= lanes;
            return false;
        case Kind::Shuffle:
            warp.at_shuffle[index] |= lanes;
            return false;
        case Kind::Barrier:
            warp.at_barrier[index] |= lanes;
            return false;
        case Kind::Exit:
            return false;
        case Kind::Trap:
            throw Fault("the kernel trapped");
        case Kind::Unknown:
            break;
        }
        throw Fault("the interpreter does not know this instruction");
    }

    const Launch &launch;
    const Kernel &kernel;
    LaunchCounts counts;
    Accesses accesses;
    std::vector<Warp *> warps;
    const Instruction *current = nullptr;
    std::mt19937 random{1};
};

}  // namespace

LaunchCounts execute(const Launch &launch, const GlobalMemory &memory, Touched &touched) {
    return Execution(launch, memory, touched).run();
}

}  // namespace spillway::test::ptx
