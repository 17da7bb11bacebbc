#include "lowering/ir/barriers.h"

namespace spillway::lowering {
namespace {

void flatten(const Stmt &s, std::vector<Stmt> &statements) {
    if (const Block *block = s.as<Block>()) {
        flatten(block->first, statements);
        flatten(block->rest, statements);
    } else {
        statements.push_back(s);
    }
}

}  // namespace

Stmt make_barrier(int fence) {
    return Evaluate::make(Call::make(Int(32), Call::gpu_thread_barrier, {fence}, Call::Intrinsic));
}

Stmt StretchMutator::mutate(const Stmt &s) {
    return !s.defined() ? s : has_barrier(s) ? IRMutator::mutate(s) : rewrite(s);
}

Stmt StretchMutator::visit(const Block *op) {
    std::vector<Stmt> statements;
    flatten(op, statements);
    std::vector<Stmt> result;
    for (auto first = statements.begin(); first != statements.end();) {
        auto end = std::find_if(first, statements.end(), [&](const Stmt &s) { return has_barrier(s); });
        result.push_back(end != first ? rewrite(Block::make({first, end})) : mutate(*end++));
        first = end;
    }
    return Block::make(result);
}

bool StretchMutator::has_barrier(const Stmt &s) {
    if (!s.defined()) {
        return false;
    }
    if (const auto found = known.find(s.get()); found != known.end()) {
        return found->second.second;
    }
    bool result = is_barrier(s);
    if (const auto *block = s.as<Block>()) {
        result = has_barrier(block->first) || has_barrier(block->rest);
    } else if (const auto *branch = s.as<IfThenElse>()) {
        result = has_barrier(branch->then_case) || has_barrier(branch->else_case);
    } else if (const auto *let = s.as<LetStmt>()) {
        result = has_barrier(let->body);
    } else if (const auto *loop = s.as<For>()) {
        result = has_barrier(loop->body);
    } else if (const auto *stage = s.as<ProducerConsumer>()) {
        result = has_barrier(stage->body);
    } else if (const auto *allocation = s.as<Allocate>()) {
        result = has_barrier(allocation->body);
    }
    known.emplace(s.get(), std::pair(s, result));
    return result;
}

Stmt drop_barriers(const Stmt &body) {
    class Drop : public IRMutator {
        using IRMutator::visit;

        Stmt visit(const Evaluate *op) override {
            return is_barrier(op) ? Evaluate::make(0) : op;
        }
    };
    return Drop().mutate(body);
}

}  // namespace spillway::lowering
