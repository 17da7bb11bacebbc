#ifndef SPILLWAY_TEST_POISON_H
#define SPILLWAY_TEST_POISON_H

namespace spillway::test {

/** While it lives, every new pool is full of large numbers, so that using an element that was never computed shows.
 * On the host, so does going past a pool's end. CUDA's interpreter sees to both by itself. */
class Poison {
public:
    Poison();
    ~Poison();
    Poison(const Poison &) = delete;
    Poison &operator=(const Poison &) = delete;
};

}  // namespace spillway::test

#endif
