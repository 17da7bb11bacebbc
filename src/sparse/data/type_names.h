#ifndef SPILLWAY_SPARSE_DATA_TYPE_NAMES_H
#define SPILLWAY_SPARSE_DATA_TYPE_NAMES_H

#include <spillway/sparse/tensor.h>

namespace spillway::sparse {

inline const char *name_of(Type type) {
    return type == Type::Float32 ? "float32" : type == Type::Float16 ? "float16" : "bfloat16";
}

}  // namespace spillway::sparse

#endif
