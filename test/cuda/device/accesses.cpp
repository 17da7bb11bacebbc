#include "cuda/device/accesses.h"

#include <algorithm>

namespace spillway::test::ptx {
namespace {

using Kind = Instruction::Kind;

constexpr uint64_t sector_bytes = 32;
constexpr uint64_t banks = 32;
constexpr uint64_t bank_bytes = 4;

uint32_t next_epoch() {
    static uint32_t epoch = 0;
    return ++epoch;
}

}  // namespace

Accesses::Accesses(const Launch &running, const GlobalMemory &allocations, Touched &used, LaunchCounts &totals)
    : launch(running), memory(allocations), touched(used), counts(totals), shared("shared memory", launch.shared_bytes),
      tables("the module's variables", launch.module->tables.size()) {
    if (tables.size > 0) {
        tables.copy_from_host(0, launch.module->tables.data(), tables.size);
    }
    for (uint64_t thread = 0; thread < (launch.kernel->local_bytes > 0 ? count_of(launch.block) : 0); thread++) {
        locals.emplace_back("local memory", launch.kernel->local_bytes, true);
    }
    now.launch = next_epoch();
    now.loads_may_meet_atomics = launch.kernel->has_compare_and_swap;
}

void Accesses::start_block() {
    now.block = now.epoch = next_epoch();
    shared.forget_before(now.block);
    for (Region &local : locals) {
        local.forget_before(now.block);
    }
}

void Accesses::pass_barrier() {
    now.epoch = next_epoch();
}

Accesses::Place Accesses::locate(const Instruction &instruction, uint64_t address, uint64_t bytes) {
    const uint64_t window = instruction.space == Generic ? address >> window_bits : instruction.space;
    Place place{&shared, instruction.space == Generic ? address - (window << window_bits) : address};
    if (window == Local && !locals.empty()) {
        place.region = &locals[now.thread];
        if (launch.kernel->local_alignment < bytes) {
            throw Fault("misaligned: local memory is aligned to only " +
                        std::to_string(launch.kernel->local_alignment));
        }
    } else if (window == Tables) {
        place.region = &tables;
    } else if (window == Shared) {
        place.offset -= launch.module->shared_start;
    } else {
        if (latest == nullptr || latest->address >> window_bits != window) {
            latest = &memory.at(address, launch.context);
            touched[latest] |= instruction.kind != Kind::Load;
        }
        place = {&latest->region, address - latest->address};
        if (addresses.empty() || addresses.back() != address) {
            addresses.push_back(address);
        }
    }
    place.region->check_range(place.offset, bytes);
    if ((address & (bytes - 1)) != 0) {
        throw Fault("misaligned: " + std::to_string(bytes) + " bytes at " + std::to_string(place.offset) + " in " +
                    place.region->name);
    }
    return place;
}

/** Lanes go in groups whose accesses could fill the banks. A group takes a turn for each word of its busiest bank. */
void Accesses::count_turns(uint64_t bytes) {
    const uint64_t width = std::max(bytes, bank_bytes);
    const uint64_t group_lanes = banks * bank_bytes / width;
    for (auto next = shared_offsets.begin(); next != shared_offsets.end();) {
        std::array<uint64_t, warp_size> seen{};
        std::array<int64_t, banks> turns{};
        auto *seen_end = seen.begin();
        for (const size_t group = next->first / group_lanes;
             next != shared_offsets.end() && next->first / group_lanes == group; ++next) {
            const uint64_t element = next->second / width;
            if (std::find(seen.begin(), seen_end, element) == seen_end) {
                *seen_end++ = element;
                turns.at(element % group_lanes)++;
            }
        }
        const int64_t most = *std::max_element(turns.begin(), turns.end());
        counts.shared_turns += most;
        counts.bank_conflicts += most - 1;
    }
}

void Accesses::count_sectors(bool is_load, uint64_t bytes) {
    if (addresses.empty()) {
        return;
    }
    std::sort(addresses.begin(), addresses.end());
    addresses.erase(std::unique(addresses.begin(), addresses.end()), addresses.end());
    const auto lanes = static_cast<int64_t>(addresses.size());
    const auto share_a_sector = [](uint64_t a, uint64_t b) { return a / sector_bytes == b / sector_bytes; };
    const int64_t sectors = std::unique(addresses.begin(), addresses.end(), share_a_sector) - addresses.begin();
    (is_load ? counts.sectors_loaded : counts.sectors_stored) += sectors;
    if (is_load) {
        LaunchCounts::Loads &loads = counts.loads[latest->address];
        loads.sectors += sectors;
        loads.bytes += lanes * static_cast<int64_t>(bytes);
    }
}

void Accesses::update_atomically(const Instruction &instruction, Registers &registers, size_t lane, Place place) {
    const auto bytes = static_cast<uint64_t>(instruction.type.bits / 8);
    const Value old = place.region->peek(place.offset, bytes);
    // Lane 0 has the operands, and lane 1 what they might have been.
    std::array<Lanes, 4> operands{};
    for (size_t i = 0; i < instruction.sources.size(); i++) {
        const Value operand = i == 0 ? old : registers.get(instruction.sources[i], lane);
        operands.at(i) = {operand.bits, operand.bits ^ operand.doubt};
    }
    const auto &[a, b, c, d] = operands;
    Lanes result;
    instruction.formulas[0]({&a, &b, &c, &d}, result);
    place.region->store(place.offset, bytes, {result[0], result[0] ^ result[1]}, now, true, instruction.site);
    for (const size_t reg : instruction.results) {
        registers.set(reg, lane, old);
    }
}

void Accesses::prefetch(const Instruction &instruction, const Registers &registers, Mask lanes) const {
    for_each_lane(lanes, [&](size_t lane) {
        const uint64_t address = registers.get(instruction.sources[0], lane).bits + instruction.offset;
        const Allocation &allocation = memory.at(address, launch.context);
        allocation.region.check_range(address - allocation.address, 1);
    });
}

void Accesses::run(const Instruction &instruction, Registers &registers, Mask lanes, uint32_t first_thread) {
    const Type type = instruction.type;
    const auto bytes = static_cast<uint64_t>(type.bits / 8);
    const size_t elements = instruction.kind == Kind::Load    ? instruction.results.size()
                            : instruction.kind == Kind::Store ? instruction.sources.size() - 1
                                                              : 1;
    latest = nullptr;
    addresses.clear();
    shared_offsets.clear();
    for_each_lane(lanes, [&](size_t lane) {
        now.thread = static_cast<uint16_t>(first_thread + lane);
        const Value address = registers.get(instruction.sources[0], lane);
        if (address.doubt != 0 && instruction.kind != Kind::Load) {
            throw Fault("the address depends on unwritten memory");
        }
        const Place place = locate(instruction, address.bits + instruction.offset, elements * bytes);
        if (place.region == &shared) {
            shared_offsets.emplace_back(lane, place.offset);
        } else if (latest != nullptr && place.region == &latest->region && instruction.kind != Kind::Load) {
            counts.bytes_stored += static_cast<int64_t>(elements * bytes);
        }
        for (size_t i = 0; i < elements; i++) {
            const uint64_t offset = place.offset + i * bytes;
            if (instruction.kind == Kind::Load) {
                const Value value = place.region->load(offset, bytes, now, instruction.is_non_coherent);
                const uint64_t doubt = address.doubt != 0 ? ~value.bits | 1 : value.doubt;
                registers.set(instruction.results[i], lane, {type.extend(value.bits), type.extend(doubt)});
            } else if (instruction.kind == Kind::Store) {
                place.region->store(offset, bytes, registers.get(instruction.sources[i + 1], lane), now, false,
                                    instruction.site);
            } else {
                update_atomically(instruction, registers, lane, place);
            }
        }
    });
    count_turns(elements * bytes);
    count_sectors(instruction.kind == Kind::Load, elements * bytes);
}

}  // namespace spillway::test::ptx
