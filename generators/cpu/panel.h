#ifndef SPILLWAY_GENERATORS_CPU_PANEL_H
#define SPILLWAY_GENERATORS_CPU_PANEL_H

/** \file
 * A CPU's *panel*: one strip of the batch, copied from an operand so that each feature's samples are adjacent. A kernel
 * can then load a nonzero's inputs as whole float32 vectors, whatever the operand's type and layout. The copy also
 * spreads over all of the cache's sets, where rows of the operand that are a power of two apart would share a few.
 */

#include "operand.h"

namespace spillway::sparse::stages {

/** Maps a *place*, which is a position within a strip, to its sample. Samples are in order, but a vector that would
 * pass the end of the batch moves back to end with it, and so repeats some samples. */
struct Places {
    int lanes;
    int strip;
    Expr batch;

    /** Below 0 for the first places of a batch that is under one vector. */
    Expr sample_at(const Expr &place, const Expr &its_strip) const;
    /** How far a sample's place is past `sample % strip`. It is the same for each of a vector. */
    Expr shift_of(const Expr &sample) const;
};

/** The stage that makes a panel. It copies, transposes or gathers, according to the operand's strides. */
class Panel {
public:
    /** The panel holds `count` features from `first`, which may depend on `part`, and then `zeros` rows of zeros. */
    struct Features {
        Var part;
        Expr first;
        Expr count;
        Expr most;       // of any part
        Expr least_end;  // of `first + count`
        int zeros;
    };

    /** A sum over the batch needs zeros in place of the samples that repeat. */
    enum class Repeats { Kept, Zeroed };

    Panel(const std::string &name, const Operand &operand, const Processor &processor, int strip_samples,
          const Features &held, Repeats repeats);

    /** `its_feature` counts from the part's first. */
    Expr operator()(const Expr &its_place, const Expr &its_feature, const Expr &its_part, const Expr &its_strip) const;

    /** How many strips are read inside the loop that the panel is computed at. */
    enum class Strips { One, Several };

    void schedule(const Halide::LoopLevel &level, Halide::MemoryType scratch, Strips strips = Strips::One);

private:
    /** Empty if the condition is known to be false. */
    std::optional<RDom> lines_where(const Expr &condition) const;
    Halide::Stage last_update_in_vectors();

    Places places;
    Features features;
    Var place{"place"}, lane{"lane"}, group{"group"}, strip{"strip"};
    Func packed;
};

}  // namespace spillway::sparse::stages

#endif
