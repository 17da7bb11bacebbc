#ifndef SPILLWAY_APPS_BUNDLE_AGENDA_H
#define SPILLWAY_APPS_BUNDLE_AGENDA_H

/** \file
 * What a run measures, with the most telling first.
 */

#include "bundle/case.h"
#include "bundle/runner.h"

namespace spillway::bundle {

struct Settings {
    std::filesystem::path bundle;
    /** For the files that workers share. */
    std::filesystem::path scratch;
    std::string api = "cuda";
    /** Empty for none. */
    std::string sanitizer;
    bool small_checks = false;
};

class Agenda {
public:
    Agenda(Settings chosen, std::vector<bench::NamedPattern> timed, Runner &running, Findings &found);

    static std::vector<std::string> stage_names();

    /** Throws if there is no device. */
    void probe();

    /** In the agenda's order, whatever that of `names`. */
    std::vector<Stage> stages(const std::vector<std::string> &names);

private:
    using Tasks = std::vector<Task>;
    using LayerCases = std::vector<LayerCase>;
    struct Item {
        const char *name;
        int share;
        Tasks (*tasks)(Agenda &);
    };
    static const std::vector<Item> &items();

    Command command_of(const char *program) const;
    Task task_of(const LayerCase &each);
    Task task_of(size_t index);
    Task check_of(const std::string &name, const char *program, const text::Json &request);

    LayerCases main_shape() const;
    LayerCases other_shapes() const;
    LayerCases forced(const LayerCases &planned);
    LayerCases by_peer(const std::string &peer, const LayerCases &planned);
    Tasks layer_tasks(const LayerCases &first, const LayerCases &second = {});
    Tasks pipeline_tasks(Role role);
    Tasks small_checks();
    Tasks sanitized_checks();

    Settings settings;
    std::vector<bench::NamedPattern> patterns;
    Runner &runner;
    Findings &findings;
    std::vector<Case> cases;
    std::map<std::string, bool> peer_works;
};

}  // namespace spillway::bundle

#endif
