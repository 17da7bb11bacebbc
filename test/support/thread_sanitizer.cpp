// Halide's runtime is not instrumented, so ThreadSanitizer misses the atomics by which a thread that waits for a
// halide_mutex hands over its pthread mutex, and takes the first use of that for a race. Halide's annotated runtime
// would stop the report too, but its locks would then order, and so hide, races of ours.
extern "C" const char *__tsan_default_suppressions() {  // NOLINT: the name is the sanitizer's
    return "race:Halide::Runtime::Internal::Synchronization::\n";
}
