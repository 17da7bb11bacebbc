#include "packets/reader.h"

#include "gpu/scratch.h"
#include "lowering/offload/instructions.h"

namespace spillway::sparse::stages {
namespace {

using Halide::cast;
using Halide::reinterpret;

/** Gives the nth word of a packet's columns, or of its values. */
using Words = std::function<Expr(const Expr &nth)>;

int words_of_values(WeightType type) {
    return packet::entries * packet::value_bytes(type) / 4;
}

Expr word_of(const Halide::ImageParam &buffer, int per_packet, const Expr &packet, const Expr &nth) {
    return buffer(unsafe_promise_clamped(packet, 0, buffer.dim(0).extent() / per_packet - 1) * per_packet + nth);
}

Expr first_column(const Words &words) {
    return cast<int32_t>((words(0) >> packet::column_shift | words(1) << (32 - packet::column_shift)) &
                         ((1 << packet::column_bits) - 1));
}

/** From an entry's column to the next one's. */
Expr step_after(const Words &words, const Expr &entry) {
    constexpr int in_first_word = packet::column_shift / packet::step_bits;
    const Expr is_first = entry < in_first_word;
    const Expr shift = entry * packet::step_bits + select(is_first, 0, packet::column_bits - 32);
    return cast<int32_t>(select(is_first, words(0), words(1)) >> cast<uint32_t>(shift) &
                         ((1 << packet::step_bits) - 1));
}

Expr stored_value(WeightType type, const Words &words, const Expr &entry) {
    const int bytes = packet::value_bytes(type);
    const Expr bits = words(entry / (4 / bytes)) >> cast<uint32_t>(entry % (4 / bytes) * 8 * bytes);
    return bytes == 4 ? reinterpret<float>(bits) : bytes == 2 ? cast<uint16_t>(bits) : cast<int8_t>(bits);
}

Expr value_of(const Packets &w, const Words &words, const Expr &entry, const Expr &row, const Expr &column) {
    if (w.type == WeightType::BFloat16) {
        const Expr pair = words(entry / 2);
        return reinterpret<float>(select(entry % 2 == 0, pair << 16, pair & Expr(0xFFFF0000U)));
    }
    const Expr stored = stored_value(w.type, words, entry);
    if (w.type != WeightType::Int8) {
        return widen(stored, static_cast<Type>(w.type), w.target);
    }
    const Expr scale = row * w.scales_per_row + (column >> cast<uint32_t>(w.scale_shift));
    return cast<float>(stored) * w.scales(unsafe_promise_clamped(scale, 0, w.scales.dim(0).max()));
}

Words words_in(const Func &words, const std::vector<Expr> &at) {
    return [=](const Expr &nth) -> Expr { return words(with_outer({nth}, at)); };
}

}  // namespace

Expr Packets::start(const Expr &row, const Expr &slab) const {
    return pure_load(starts, {row * slabs + slab});
}

Expr Packets::prefetch(const Expr &first, const Expr &end, const Expr &line) const {
    constexpr int line_words = 32;
    const Expr packet =
        cast<uint32_t>(max(min(first + line * (line_words / words_of_values(type)), min(end, count()) - 1), 0));
    const auto ask = [&](const Expr &address, int words) {
        return lowering::ptx_prefetch(address + cast<uint64_t>(packet) * (words * 4));
    };
    return ask(values_address, words_of_values(type)) | ask(columns_address, 2);
}

PacketReader::PacketReader(Packets given, const std::vector<Var> &vars, const Expr &packet) : w(std::move(given)) {
    const Var nth("nth");
    column_words(with_outer({nth}, vars)) = word_of(w.columns, 2, packet, nth);
    value_words(with_outer({nth}, vars)) = word_of(w.values, words_of_values(w.type), packet, nth);

    // As one Expr, each column would be a sum that Halide reorders, and that no longer builds on the one before.
    const Words words = words_in(column_words, {vars.begin(), vars.end()});
    const RDom entry(0, packet::entries - 1, "entry");
    columns(with_outer({nth}, vars)) = first_column(words);
    columns(with_outer({entry + 1}, vars)) = columns(with_outer({entry}, vars)) + step_after(words, entry);
    columns.update().unroll(entry);
}

Expr PacketReader::column(const Expr &entry, const std::vector<Expr> &at) const {
    return columns(with_outer({entry}, at));
}

Expr PacketReader::value(const Expr &entry, const std::vector<Expr> &at, const Expr &row) const {
    return value_of(w, words_in(value_words, at), entry, row, column(entry, at));
}

Expr PacketReader::value_as(Type type, const Expr &entry, const std::vector<Expr> &at, const Expr &row) const {
    return static_cast<WeightType>(type) == w.type ? stored_value(w.type, words_in(value_words, at), entry)
                                                   : narrow(value(entry, at, row), type, w.target);
}

void PacketReader::compute_at(const Halide::LoopLevel &level) {
    for (auto [stage, count] :
         {std::pair(column_words, 2), {value_words, words_of_values(w.type)}, {columns, packet::entries}}) {
        const std::vector<Var> vars = stage.args();
        stage.compute_at(level).store_in(Halide::MemoryType::Register).bound(vars.front(), 0, count);
        if (!stage.has_update_definition()) {
            stage.vectorize(vars.front(), std::min(count, 4));
        }
        stage.unroll(vars.front());
        hold_one_of(stage, {vars.begin() + 1, vars.end()});
    }
}

Func row_sum(const Packets &w, const Operand &x, const std::vector<Var> &vars, const Expr &sample, const Expr &row,
             const Expr &is_wanted, const Expr &otherwise) {
    // Unlike a select, this is a branch, so a thread that is not wanted loads nothing.
    using Halide::Internal::Call;
    const Expr length =
        Call::make(Halide::Int(32), Call::if_then_else,
                   {is_wanted, (w.start(row, w.slabs) - w.start(row, 0)) * packet::entries, 0}, Call::PureIntrinsic);
    // An RDom's bounds can't depend on data. Halide turns this predicate into the loop's bound, given the `min`.
    const Expr most = w.count() * packet::entries;
    RDom step(0, most, "again");
    step.where(step < min(length, most));
    const Expr packet = w.start(row, 0) + step / packet::entries;
    const Expr entry = step % packet::entries;
    const Words columns = [&](const Expr &nth) { return word_of(w.columns, 2, packet, nth); };
    const Words values = [&](const Expr &nth) { return word_of(w.values, words_of_values(w.type), packet, nth); };

    // Its second value is the next entry's column.
    Func kept("kept");
    kept(vars) = {select(is_wanted, 0.0F, otherwise), 0};
    const Expr column = select(entry == 0, first_column(columns), kept(vars)[1]);
    const Expr onward = select(entry + 1 < packet::entries, step_after(columns, min(entry, packet::entries - 2)), 1);
    kept(vars) = {kept(vars)[0] +
                      value_of(w, values, entry, row, column) * select(onward == 0, 0.0F, x.at(sample, column)),
                  column + onward};

    kept.store_in(Halide::MemoryType::Register).update().never_partition_all();
    hold_one_of(kept, vars);
    return kept;
}

}  // namespace spillway::sparse::stages
