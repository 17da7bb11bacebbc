#ifndef SPILLWAY_FILES_ZIP_ARCHIVE_H
#define SPILLWAY_FILES_ZIP_ARCHIVE_H

/** \file
 * Zip archives, by way of libzip.
 */

#include <vector>

#include "files/input.h"
#include "support/output_file.h"

struct zip;

namespace spillway::sparse::files {

class ZipReader {
public:
    /** Refuses an archive that would unpack past the limits. */
    explicit ZipReader(const InputFile &source);

    bool has(const std::string &member) const;

    /** The result fails rather than give more bytes than the member claims. It must not outlive this. */
    std::unique_ptr<Input> open(const std::string &member) const;

private:
    const InputFile &file;
    std::unique_ptr<zip, void (*)(zip *)> archive;
};

struct ZipEntry {
    std::string name;
    std::string header;
    std::string_view data;  // follows the header
};

/** Uncompressed, which is fast and always within the limits on reading. The same entries give the same bytes. */
void write_zip(OutputFile &output, const std::vector<ZipEntry> &entries);

}  // namespace spillway::sparse::files

#endif
