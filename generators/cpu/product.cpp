// The general product (SpMM) on a CPU. A task takes one strip of the batch through several bands of W. It sums each
// band into the pool (sums.h), and a separate stage then stores the sums (store.h), so the result may have any strides.

#include "cpu/store.h"
#include "cpu/sums.h"

namespace spillway::sparse::stages {

void cpu_product(const ProductJob &job, const Func &result) {
    CpuSums band_sums(job, job.w.segments_per_band);
    StoreSums store(band_sums.sums, band_sums.places, job.processor, job.shape.band_rows, job.output,
                    {job.bands_per_task});
    const Var sample("sample");
    const Var feature("feature");
    result(sample, feature) = job.finish(store.at(sample, feature), sample, feature);
    store.schedule(result);
    band_sums.schedule({result, store.task}, {result, store.band});
}

}  // namespace spillway::sparse::stages
