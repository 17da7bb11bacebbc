#ifndef SPILLWAY_RUNTIME_REGISTER_CAP_H
#define SPILLWAY_RUNTIME_REGISTER_CAP_H

/** \file
 * Halide caps a thread's registers, so that a block of any size can launch. Under any cap, ptxas takes all that it may,
 * and often spills a few more. The layer's blocks are small, so its kernels are loaded with none.
 */

#include <string>
#include <string_view>

namespace spillway::runtime {

/** For a pipeline's output. Its kernels are named after it, and their PTX is all that the loader sees. */
inline std::string without_register_cap(const std::string &name) {
    return "spillway_uncapped_" + name;
}

/** How many of Halide's options to give cuModuleLoadDataEx. The cap is the only one. */
inline unsigned load_options_for(std::string_view ptx, unsigned halides) {
    return ptx.find(without_register_cap("")) == std::string_view::npos ? halides : 0;
}

}  // namespace spillway::runtime

#endif
