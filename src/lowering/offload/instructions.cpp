#include "lowering/offload/instructions.h"

#include <array>

#include <spillway/ptx.h>

namespace spillway::lowering {
namespace {

using Use = Instruction::Use;

constexpr const char *mma_operands = "{$0, $1, $2, $3}, {#1, #2, #3, #4}, {#5, #6}, {#7, #8, #9, #10}";

constexpr std::array instructions = {
    Instruction{"prmt.b32", "#0, #1, #2, #3"},
    Instruction{"shfl.sync.bfly.b32", "#0, #1, #2, #3, #4", Use::Word, 70},
    Instruction{"fma.rn.f16x2", "#0, #1, #2, #3", Use::Word, 61},
    Instruction{"fma.rn.bf16x2", "#0, #1, #2, #3", Use::Word, 80},
    Instruction{"cvt.rn.bf16x2.f32", "#0, #1, #2", Use::Word, 80},
    Instruction{"mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32", mma_operands, Use::Tuple, 80},
    Instruction{"mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32", mma_operands, Use::Tuple, 80},
    Instruction{"atom.global.inc.u32", "#0, [#1], #2", Use::Internal},
    Instruction{"prefetch.global.L2", "[#1];\n\tmov.b32 #0, 0", Use::Internal},
    Instruction{"exit", "", Use::Internal},
    Instruction{"word0", "#0, $0", Use::Internal, 0, "mov.b32"},
    Instruction{"word1", "#0, $1", Use::Internal, 0, "mov.b32"},
    Instruction{"word2", "#0, $2", Use::Internal, 0, "mov.b32"},
    Instruction{"word3", "#0, $3", Use::Internal, 0, "mov.b32"}};

std::string function_for(const std::string &instruction) {
    return std::string(instruction_prefix) + replace_all(instruction, ".", "_");
}

/** It is not pure, since Halide would move a pure call whose operands are the same for all threads to the host. */
Expr call_of(const std::string &instruction, const std::vector<Expr> &operands) {
    return call_extern(UInt(32), function_for(instruction), operands);
}

/** The operands' bits, once the instruction has been seen to take them. */
std::vector<Expr> words_for(const std::string &function, Use use, const std::string &instruction,
                            const std::vector<Expr> &operands) {
    const Instruction *found = instruction_for(function_for(instruction));
    if (found == nullptr || found->use != use) {
        std::set<std::string> names;
        for (const Instruction &each : instructions) {
            if (each.use == use) {
                names.insert(each.name);
            }
        }
        refuse(function + " has no instruction " + instruction + ", only " + list_names(names) + ".");
    }
    const std::string_view form = found->operands;
    const auto count = static_cast<size_t>(std::count(form.begin(), form.end(), '#') - (use == Use::Word ? 1 : 0));
    const auto is_word = [](const Expr &e) { return e.defined() && e.type().bits() == 32; };
    if (operands.size() != count || !std::all_of(operands.begin(), operands.end(), is_word)) {
        refuse("the PTX instruction " + instruction + " takes " + std::to_string(count) + " operands of 32 bits each.");
    }
    std::vector<Expr> words(count);
    std::transform(operands.begin(), operands.end(), words.begin(),
                   [](const Expr &e) { return reinterpret(UInt(32), e); });
    return words;
}

/** A word of an mma depends on the fragments of A and B, but only on its own word of C. So the call for it has those
 * fragments, that word, and its number. */
constexpr ptrdiff_t shared_operands = 6;

bool is_word_of_tuple(const Call *op) {
    const Instruction *instruction = op != nullptr ? instruction_for(op->name) : nullptr;
    return instruction != nullptr && instruction->use == Use::Tuple;
}

/** `words` has the call for each word. */
Expr whole_of(const std::vector<const Call *> &words) {
    std::vector<Expr> operands(words.front()->args.begin(), words.front()->args.begin() + shared_operands);
    for (const Call *word : words) {
        operands.push_back(word->args[shared_operands]);
    }
    return call_extern(UInt(32), words.front()->name, operands);
}

Expr read_word(const Call *word) {
    const std::optional<int64_t> number = as_const_int(word->args.back());
    if (!number || word->type.is_vector()) {
        refuse(std::string("the PTX instruction ") + instruction_for(word->name)->name + " can't be vectorized.");
    }
    return call_of("word" + std::to_string(*number), {});
}

class JoinTuples : public IRMutator {
    using IRMutator::visit;

    Expr visit(const Call *op) override {
        if (!is_word_of_tuple(op)) {
            return IRMutator::visit(op);
        }
        const Expr word = read_word(op);
        const Expr mutated = IRMutator::visit(op);
        return Let::make(unique_name('t'), whole_of(std::vector(tuple_words, mutated.as<Call>())), word);
    }

    /** Undefined unless the statement, within any lets, stores that word. */
    static Stmt store_of_word(const Stmt &s, int number) {
        const LetStmt *let = s.as<LetStmt>();
        if (let != nullptr) {
            const Stmt store = store_of_word(let->body, number);
            return store.defined() ? substitute(let->name, let->value, store) : store;
        }
        const Store *store = s.as<Store>();
        const Reinterpret *bits = store != nullptr ? store->value.as<Reinterpret>() : nullptr;
        const Call *word = bits != nullptr ? bits->value.as<Call>() : nullptr;
        return is_word_of_tuple(word) && is_const(word->args.back(), number) ? s : Stmt();
    }

    /** Undefined unless they store one tuple's words in order, and none of them reads what another stores. */
    Stmt joined(const std::vector<Stmt> &statements, size_t first) {
        std::vector<Stmt> stores;
        std::vector<const Call *> words;
        std::vector<Stmt> results;
        for (int number = 0; number < tuple_words && first + stores.size() < statements.size(); number++) {
            const Store *store =
                stores.emplace_back(store_of_word(statements[first + stores.size()], number)).as<Store>();
            if (store == nullptr) {
                return {};
            }
            const Call *word = words.emplace_back(store->value.as<Reinterpret>()->value.as<Call>());
            const auto is_stored_earlier = [&](const Load *load) {
                return std::any_of(results.begin(), results.end(),
                                   [&](const Stmt &s) { return s.as<Store>()->name == load->name; });
            };
            const auto is_same = [](const Expr &a, const Expr &b) { return graph_equal(a, b); };
            if (word->name != words.front()->name || contains<Load>(stores.back(), is_stored_earlier) ||
                !std::equal(word->args.begin(), word->args.begin() + shared_operands, words.front()->args.begin(),
                            is_same)) {
                return {};
            }
            results.push_back(Store::make(store->name, reinterpret(store->value.type(), read_word(word)), store->index,
                                          store->param, store->predicate, store->alignment));
        }
        if (words.size() < tuple_words) {
            return {};
        }
        const Expr whole = whole_of(words);
        return LetStmt::make(unique_name('t'), IRMutator::visit(whole.as<Call>()), Block::make(results));
    }

    Stmt visit(const Block *op) override {
        std::vector<Stmt> statements;
        Stmt rest = op;
        for (const Block *block = op; block != nullptr; block = rest.as<Block>()) {
            statements.push_back(block->first);
            rest = Stmt(block->rest);
        }
        statements.push_back(rest);
        std::vector<Stmt> results;
        for (size_t next = 0; next < statements.size();) {
            const Stmt tuple = joined(statements, next);
            results.push_back(tuple.defined() ? tuple : mutate(statements[next]));
            next += tuple.defined() ? size_t{tuple_words} : 1;
        }
        return Block::make(results);
    }
};

}  // namespace

const Instruction *instruction_for(const std::string &function) {
    if (function.compare(0, instruction_prefix.size(), instruction_prefix) != 0) {
        return nullptr;
    }
    const auto *found = std::find_if(instructions.begin(), instructions.end(),
                                     [&](const Instruction &each) { return function_for(each.name) == function; });
    return found != instructions.end() ? found : nullptr;
}

Expr ptx_atomic_increment(const Expr &address, const Expr &last) {
    return call_of("atom.global.inc.u32", {address, last});
}

Expr ptx_prefetch(const Expr &address) {
    return call_of("prefetch.global.L2", {address});
}

Stmt ptx_exit() {
    return Evaluate::make(call_of("exit", {}));
}

Stmt join_tuples(const Stmt &kernel) {
    return contains<Call>(kernel, is_word_of_tuple) ? JoinTuples().mutate(kernel) : kernel;
}

}  // namespace spillway::lowering

Halide::Expr spillway::ptx(const std::string &instruction, const std::vector<Halide::Expr> &operands) {
    using namespace lowering;
    return call_of(instruction, words_for("spillway::ptx", Use::Word, instruction, operands));
}

Halide::Tuple spillway::ptx_tuple(const std::string &instruction, const std::vector<Halide::Expr> &operands) {
    using namespace lowering;
    const std::vector<Expr> all = words_for("spillway::ptx_tuple", Use::Tuple, instruction, operands);
    std::vector<Expr> words;
    for (int word = 0; word < tuple_words; word++) {
        std::vector<Expr> arguments(all.begin(), all.begin() + shared_operands);
        arguments.insert(arguments.end(), {*(all.begin() + shared_operands + word), word});
        words.push_back(reinterpret(Float(32), call_of(instruction, arguments)));
    }
    return Tuple(words);
}
