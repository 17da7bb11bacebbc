#ifndef SPILLWAY_GENERATORS_CPU_PANEL_H
#define SPILLWAY_GENERATORS_CPU_PANEL_H

#include "operand.h"

namespace spillway::sparse::stages {

/** A strip's samples have places in it. They are in order, but a vector that would pass the end of the batch moves
 * back to end with it, and repeats some samples. */
struct Places {
    int lanes;
    int strip;
    Expr batch;

    /** Below 0 for the first places of a batch that is under one vector. */
    Expr sample_at(const Expr &place, const Expr &its_strip) const;
    /** How far a sample's place is past `sample % strip`. It is the same for each of a vector. */
    Expr shift_of(const Expr &sample) const;
};

/** A strip of an operand, copied so that each feature's samples are adjacent. It spreads over all of the cache's sets,
 * where rows of the operand a power of two apart would share a few. */
class Panel {
public:
    /** It holds `count` features from `first`, which may depend on `part`, and then `zeros` rows of zeros. */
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

    /** How many are read inside the loop that it is computed at. */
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
