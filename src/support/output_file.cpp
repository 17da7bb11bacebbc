#include "support/output_file.h"

#include <cerrno>
#include <cstring>
#include <random>
#include <utility>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace spillway {
namespace {

namespace fs = std::filesystem;

constexpr const char *descriptor_links = "/proc/self/fd/";

/** Where the links from `path` lead, whether or not a file is there yet. Empty if they lead to an open
 * descriptor, as /dev/stdout does: whoever holds that would never see a file that replaced it. */
fs::path follow_links(const fs::path &path) {
    fs::path place = fs::absolute(path);
    while (fs::is_symlink(place)) {
        std::error_code ignored;
        if (fs::equivalent(place.parent_path(), descriptor_links, ignored)) {
            return {};
        }
        place = place.parent_path() / fs::read_symlink(place);
    }
    return place;
}

}  // namespace

OutputFile::OutputFile(std::string file) : path(std::move(file)) {
    struct stat earlier = {};
    const bool exists = stat(path.c_str(), &earlier) == 0;
    // A loop of links stops here. A rename would override a read-only file, so that is asked first.
    check(exists ? access(path.c_str(), W_OK) == 0 : errno == ENOENT);
    if (!exists || S_ISREG(earlier.st_mode)) {
        try {
            target = follow_links(path);
        } catch (const fs::filesystem_error &error) {
            fail(error.code().message());
        }
    }
    if (target.empty()) {
        descriptor = open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
    } else {
        open_temporary(exists ? earlier.st_mode & 0777U : 0666U);
    }
    check(descriptor >= 0);
}

OutputFile::~OutputFile() {
    if (descriptor >= 0) {
        close(descriptor);
    }
    if (!temporary.empty()) {
        unlink(temporary.c_str());
    }
}

void OutputFile::open_temporary(mode_t mode) {
#ifdef O_TMPFILE
    // A file with no name leaves nothing behind even if the process is killed. Not every file system has them.
    if (access(descriptor_links, F_OK) == 0) {
        descriptor = open(target.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    }
#endif
    if (descriptor < 0) {
        temporary = unused_name();
        descriptor = open(temporary.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
    }
}

fs::path OutputFile::unused_name() const {
    std::random_device random;
    return target.parent_path() / (".spillway-" + std::to_string(std::uniform_int_distribution<uint64_t>()(random)));
}

void OutputFile::write(std::string_view bytes) {
    while (!bytes.empty()) {
        const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
        check(written >= 0 || errno == EINTR);
        bytes.remove_prefix(written < 0 ? 0 : static_cast<size_t>(written));
    }
}

void OutputFile::inherit_permissions() const {
    struct stat earlier = {};
    if (stat(target.c_str(), &earlier) != 0) {
        return;
    }
    // Only root can give a file away, and some file systems have no owners or modes, so these may fail.
    [[maybe_unused]] const bool has_group = fchown(descriptor, earlier.st_uid, earlier.st_gid) == 0 ||
                                            fchown(descriptor, static_cast<uid_t>(-1), earlier.st_gid) == 0;
    fchmod(descriptor, earlier.st_mode & 0777U);
}

void OutputFile::secure() const {
    check(access(target.c_str(), F_OK) != 0 || fsync(descriptor) == 0 || errno == EINVAL);
}

void OutputFile::commit() {
    if (!target.empty()) {
        inherit_permissions();
        if (temporary.empty()) {
            const std::string unnamed = descriptor_links + std::to_string(descriptor);
            temporary = unused_name();
            check(linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, temporary.c_str(), AT_SYMLINK_FOLLOW) == 0);
        }
    }
    // A network's file system may report a full disk only now.
    check(close(std::exchange(descriptor, -1)) == 0);
    check(target.empty() || rename(temporary.c_str(), target.c_str()) == 0);
    temporary.clear();
}

void OutputFile::check(bool succeeded) const {
    if (!succeeded) {
        fail(std::strerror(errno));
    }
}

void OutputFile::fail(const std::string &cause) const {
    throw WriteError(path + ": " + cause);
}

void write_file(const std::string &path, std::string_view bytes) {
    OutputFile file(path);
    file.write(bytes);
    file.commit();
}

}  // namespace spillway
