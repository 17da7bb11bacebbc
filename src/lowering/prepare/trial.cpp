#include "lowering/prepare/trial.h"

namespace spillway::lowering {
namespace {

/** Spares the trial the compiling of kernels. */
class Stop : public IRMutator {
public:
    struct Reached {};

    using IRMutator::mutate;
    Stmt mutate(const Stmt & /*pipeline*/) override {
        throw Reached();
    }
};

}  // namespace

void check_that_halide_lowers(const std::vector<Function> &outputs, const std::set<std::string> &suspects) {
    if (suspects.empty() || !exceptions_enabled()) {
        return;
    }
    Stop stop;
    try {
        const Target target = get_host_target().with_feature(Target::OpenCL).with_feature(Target::CUDA);
        lower(outputs, "trial", target, {}, LinkageType::External, {}, false, {&stop});
    } catch (const Stop::Reached &) {
        return;
    } catch (const Halide::Error &error) {
        // The real compile reports any other error, for the real target.
        if (std::string(error.what()).find("Repeated name") != std::string::npos) {
            refuse("Halide can't lower the storage of " + list_names(suspects) + ", which is per thread and whose " +
                   "size varies along a serial loop of the block. Give it a fixed size with bound_storage, or " +
                   "compute it outside the thread loops.");
        }
    }
}

}  // namespace spillway::lowering
