#ifndef SPILLWAY_LOWERING_CAPTURE_TASKS_H
#define SPILLWAY_LOWERING_CAPTURE_TASKS_H

/** \file
 * The `capture` step for a CPU parallel loop, each iteration of which is a *task*. It takes the Global allocations out
 * of the loop's body, and notes when each is live. A parallel loop that is nested inside gets its slots from within the
 * slot of the loop around it, so the whole nest needs only one pool.
 */

#include "lowering/capture/allocation.h"

namespace spillway::lowering {

/** One parallel loop. Its slot holds its own allocations, and for each loop nested in it, one
 * allocation that stands for all of that loop's slots. */
struct TaskLoop {
    std::string name = fresh_name("tasks");
    Stmt loop;  // its node in Tasks::body
    std::vector<size_t> members;
    size_t stand_in = 0;  // among the members of the loop around it

    Expr slot_bytes() const {
        return Variable::make(Int(64), name + ".slot_bytes");
    }
};

struct Tasks {
    std::string name;  // of the stage that starts the loop
    Expr count;
    /** The outermost loop. Each Allocate is now a let, of a variable with the Allocation's name. */
    Stmt body;
    std::vector<Allocation> allocations;
    std::vector<TaskLoop> loops;  // inner ones first
    Scratch scratch;
    /** The variable that says how many slots a nested loop has. */
    std::string nested_slots = fresh_name("nested_slots");
};

/** Takes apart a loop for which is_pooled_loop holds. Lifetimes are counted in statements. */
Tasks capture_tasks(const For *outermost, const Marks &marks);

}  // namespace spillway::lowering

#endif
