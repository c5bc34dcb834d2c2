#include "tools/run/mpirun_options.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string.hpp>
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <system_error>

// NOLINTBEGIN(concurrency-mt-unsafe): halyard-run has one thread
namespace halyard::run {
namespace {

std::vector<std::string> split(std::string_view text, const char* separators) {
  std::vector<std::string> parts;
  return boost::split(parts, text, boost::is_any_of(separators));
}

bool is_among(const std::string& word, std::string_view words) {
  return std::ranges::count(split(words, " "), word) != 0;
}

// Names are not looked up, because a resolver may take long to say no.
bool is_this_host(const std::string& name) {
  std::array<char, 256> buffer{};
  ::gethostname(buffer.data(), buffer.size() - 1);
  const std::string own = buffer.data();
  return is_among(name, "localhost 127.0.0.1") || boost::iequals(name, own) ||
         boost::iequals(name, own.substr(0, own.find('.')));
}

class Translator {
 public:
  explicit Translator(const std::vector<std::string>& words) : rest_{words.begin(), words.end()} {}

  CommandLine translate() {
    while (!rest_.empty() && rest_.front().starts_with('-') && rest_.front() != "--") take_option();
    if (!rest_.empty() && rest_.front() == "--") {
      rest_.pop_front();
    } else {
      refuse_second_program();
    }
    line_.command.assign(rest_.begin(), rest_.end());
    if (slots_ != 0 && ranks_per_host_.empty()) ranks_per_host_ = std::to_string(slots_);
    if (!has_ranks() && !ranks_per_host_.empty()) add("-n", ranks_per_host_);
    if (!directory_.empty()) enter_directory();
    return std::move(line_);
  }

 private:
  using Action = void (*)(Translator&);

  /// What an option of mpirun or mpiexec does. Null if the word is none of theirs.
  static Action action_for(const std::string& word) {
    static const std::vector<std::pair<std::string_view, Action>> options{
        {"n np c ranks", [](Translator& self) { self.add("-n", self.value()); }},
        {"restart", [](Translator& self) { self.add("--restart", self.value()); }},
        {"abi", [](Translator& self) { self.add("--abi", self.value()); }},
        {"trace", [](Translator& self) { self.add("--trace", self.absolute_path()); }},
        {"N ppn npernode perhost", [](Translator& self) { self.ranks_per_host_ = self.value(); }},
        {"x", [](Translator& self) { self.set_variable(self.value()); }},
        {"env genv", [](Translator& self) { self.set_variable(self.name_and_value()); }},
        {"wdir wd", [](Translator& self) { self.directory_ = self.value(); }},
        {"H host hosts", [](Translator& self) { self.add_hosts(self.value()); }},
        {"f hostfile machinefile", [](Translator& self) { self.read_hosts(self.value()); }},
        {"bind-to",
         [](Translator& self) {
           if (self.policy("none core hwthread") == "none") self.add("--no-bind");
         }},
        {"map-by rank-by", [](Translator& self) { self.policy(" slot core hwthread node"); }},
        {"l prepend-rank tag-output", [](Translator& self) { self.add("--tag-output"); }},
        // These two groups ask for what halyard-run does anyway.
        {"oversubscribe allow-run-as-root use-hwthread-cpus envall genvall q quiet",
         [](Translator& /*self*/) {}},
        {"envlist genvlist", [](Translator& self) { self.value(); }},
        {"mca gmca omca pmixmca prtemca", [](Translator& self) {
           self.refuse(
               "it sets a parameter of Open MPI; Halyard's settings are HALYARD_* variables");
         }}};
    if (!word.starts_with('-')) return nullptr;
    // Both launchers take each name after one dash or two.
    const std::string name = word.substr(0, word.find('=')).substr(word.starts_with("--") ? 2 : 1);
    for (const auto& [names, action] : options) {
      if (is_among(name, names)) return action;
    }
    return nullptr;
  }

  void take_option() {
    option_ = rest_.front();
    rest_.pop_front();
    const Action action = action_for(option_);
    if (action == nullptr) return add(option_);
    if (const std::size_t sign = option_.find('='); sign != std::string::npos) {
      rest_.push_front(option_.substr(sign + 1));
      option_.erase(sign);
    }
    action(*this);
  }

  // The count may be part of the same word, as in -n4.
  [[nodiscard]] bool has_ranks() const {
    return std::ranges::any_of(line_.options,
                               [](const auto& word) { return word.starts_with("-n"); });
  }

  void add(const auto&... words) { (line_.options.emplace_back(words), ...); }

  std::string value() {
    if (rest_.empty()) refuse("a value is missing");
    std::string word = std::move(rest_.front());
    rest_.pop_front();
    option_ += ' ' + word;
    return word;
  }

  // Relative to where halyard-run was started, whatever -wdir says.
  std::string absolute_path() {
    const std::string path = value();
    if (path.empty()) refuse("the path is empty");
    return std::filesystem::absolute(path);
  }

  /// Takes NAME VALUE or NAME=VALUE, and returns the latter.
  std::string name_and_value() {
    const std::string name = value();
    return name.find('=') == std::string::npos ? name + '=' + value() : name;
  }

  [[noreturn]] void refuse(const std::string& reason) const {
    throw std::runtime_error{"cannot honour '" + option_ + "': " + reason};
  }

  // A name alone needs nothing, since the ranks inherit every variable.
  void set_variable(const std::string& setting) const {
    const std::size_t sign = setting.find('=');
    if (sign != std::string::npos &&
        ::setenv(setting.substr(0, sign).c_str(), setting.substr(sign + 1).c_str(), 1) != 0) {
      refuse("the variable has no name");
    }
  }

  std::string policy(std::string_view known) {
    const std::vector<std::string> parts = split(boost::to_lower_copy(value()), ":");
    const auto is_harmless = [](const std::string& modifier) {
      return is_among(modifier, "oversubscribe overload-allowed if-supported");
    };
    if (!is_among(parts.front(), known) ||
        !std::all_of(parts.begin() + 1, parts.end(), is_harmless))
      refuse("each rank gets an equal share of the cores, or all of them with --no-bind");
    return parts.front();
  }

  /// `entry` is HOST or HOST:SLOTS.
  void add_host(const std::string& entry) {
    const std::vector<std::string> parts = split(entry, ":");
    if (!is_this_host(parts.front())) {
      refuse("'" + parts.front() +
             "' is not this host; for several, use mpirun, mpiexec, srun or torchrun");
    }
    slots_ += parts.size() == 1
                  ? 1
                  : std::clamp(std::strtol(parts[1].c_str(), nullptr, 10), 0L, 1L << 20);
  }

  void add_hosts(const std::string& list) {
    for (const std::string& host : split(list, ",")) add_host(host);
  }

  void read_hosts(const std::string& path) {
    std::ifstream file{path};
    if (!file) refuse(std::generic_category().message(errno));
    for (std::string line; std::getline(file, line);) {
      std::istringstream words{line.substr(0, line.find('#'))};
      std::string host;
      if (!(words >> host)) continue;
      for (std::string word; words >> word;) {
        if (word.starts_with("slots=")) host += ':' + word.substr(word.find('=') + 1);
      }
      add_host(host);
    }
  }

  // Refuses mpirun's "a : -n 2 b". All ranks would otherwise run `a`, with the rest as its
  // arguments.
  void refuse_second_program() {
    const auto colon = std::ranges::find(rest_, ":");
    const auto count =
        std::adjacent_find(colon, rest_.end(), [](const auto& word, const auto& next) {
          return is_among(word, "-n -np --n --np") && boost::all(next, boost::is_digit());
        });
    if (count == rest_.end() || action_for(colon[1]) == nullptr) return;
    option_ = ": " + *count + ' ' + count[1];
    refuse(
        "all ranks run one program, which may choose by PMI_RANK; if these are its arguments, "
        "put -- before it");
  }

  // A relative program is looked for in the new directory first, as mpirun does.
  void enter_directory() {
    namespace fs = std::filesystem;
    std::error_code error;
    if (!line_.command.empty()) {
      std::string& program = line_.command.front();
      if (program.find('/') != std::string::npos && !fs::exists(directory_ / program, error))
        program = fs::absolute(program);
    }
    fs::current_path(directory_, error);
    option_ = "-wdir " + directory_.string();
    if (error) refuse(error.message());
    ::setenv("PWD", fs::current_path().c_str(), 1);
  }

  std::deque<std::string> rest_;
  /// The current option as it was typed, for errors.
  std::string option_;
  CommandLine line_;
  std::string ranks_per_host_;
  long slots_ = 0;
  std::filesystem::path directory_;
};

}  // namespace

CommandLine translate_mpirun_options(const std::vector<std::string>& words) {
  return Translator{words}.translate();
}

}  // namespace halyard::run
// NOLINTEND(concurrency-mt-unsafe)
