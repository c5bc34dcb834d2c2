#include "tools/run/mpirun_options.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string.hpp>
#include <cstdint>
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <fstream>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <system_error>

// NOLINTBEGIN(concurrency-mt-unsafe): halyard-run has one thread
namespace halyard::run {
namespace {

enum class Meaning : std::uint8_t {
  ranks,
  ranks_per_host,
  /// NAME or NAME=VALUE.
  exported,
  /// NAME VALUE or NAME=VALUE.
  variable,
  directory,
  hosts,
  host_file,
  binding,
  mapping,
  tagging,
  /// It asks for what halyard-run does anyway.
  nothing,
  nothing_with_value,
  tuning,
};

struct Spellings {
  Meaning meaning;
  std::string_view names;
};

// Both launchers take each name after one dash or two.
constexpr std::array kSpellings{
    Spellings{Meaning::ranks, "n np c ranks"},
    Spellings{Meaning::ranks_per_host, "N ppn npernode perhost"},
    Spellings{Meaning::exported, "x"},
    Spellings{Meaning::variable, "env genv"},
    Spellings{Meaning::directory, "wdir wd"},
    Spellings{Meaning::hosts, "H host hosts"},
    Spellings{Meaning::host_file, "f hostfile machinefile"},
    Spellings{Meaning::binding, "bind-to"},
    Spellings{Meaning::mapping, "map-by rank-by"},
    Spellings{Meaning::tagging, "l prepend-rank tag-output"},
    Spellings{Meaning::nothing,
              "oversubscribe allow-run-as-root use-hwthread-cpus envall genvall q quiet"},
    Spellings{Meaning::nothing_with_value, "envlist genvlist"},
    Spellings{Meaning::tuning, "mca gmca omca pmixmca prtemca"}};

std::vector<std::string> split(std::string_view text, const char* separators) {
  std::vector<std::string> parts;
  return boost::split(parts, text, boost::is_any_of(separators));
}

bool is_among(const std::string& word, std::string_view words) {
  return std::ranges::count(split(words, " "), word) != 0;
}

std::optional<Meaning> meaning_of(const std::string& word) {
  if (!word.starts_with('-')) return std::nullopt;
  const std::string name = word.substr(0, word.find('=')).substr(word.starts_with("--") ? 2 : 1);
  for (const auto& [meaning, names] : kSpellings) {
    if (is_among(name, names)) return meaning;
  }
  return std::nullopt;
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
    if (!has_ranks_ && !ranks_per_host_.empty()) add("--ranks", ranks_per_host_);
    if (!directory_.empty()) enter_directory();
    return std::move(line_);
  }

 private:
  void take_option() {
    option_ = rest_.front();
    rest_.pop_front();
    const std::optional<Meaning> meaning = meaning_of(option_);
    if (!meaning) {
      has_ranks_ |= option_.starts_with("-n");  // As in -n4.
      return add(option_);
    }
    if (const std::size_t sign = option_.find('='); sign != std::string::npos) {
      rest_.push_front(option_.substr(sign + 1));
      option_.erase(sign);
    }
    apply(*meaning);
  }

  void apply(Meaning meaning) {
    switch (meaning) {
      case Meaning::ranks:
        has_ranks_ = true;
        return add("--ranks", value());
      case Meaning::ranks_per_host:
        ranks_per_host_ = value();
        return;
      case Meaning::exported:
        return set_variable(value());
      case Meaning::variable: {
        const std::string name = value();
        return set_variable(name.find('=') == std::string::npos ? name + '=' + value() : name);
      }
      case Meaning::directory:
        directory_ = value();
        return;
      case Meaning::hosts:
        for (const std::string& host : split(value(), ",")) add_host(host);
        return;
      case Meaning::host_file:
        return read_hosts(value());
      case Meaning::binding:
        if (policy("none core hwthread") == "none") add("--no-bind");
        return;
      case Meaning::mapping:
        policy(" slot core hwthread node");
        return;
      case Meaning::tagging:
        return add("--tag-output");
      case Meaning::nothing:
        return;
      case Meaning::nothing_with_value:
        value();
        return;
      case Meaning::tuning:
        refuse("it sets a parameter of Open MPI; Halyard's settings are HALYARD_* variables");
    }
  }

  void add(const auto&... words) { (line_.options.emplace_back(words), ...); }

  std::string value() {
    if (rest_.empty()) refuse("a value is missing");
    std::string word = std::move(rest_.front());
    rest_.pop_front();
    option_ += ' ' + word;
    return word;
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

  // Otherwise all ranks would run the first program, with the second as its arguments.
  void refuse_second_program() {
    const auto colon = std::ranges::find(rest_, ":");
    const auto count =
        std::adjacent_find(colon, rest_.end(), [](const auto& word, const auto& next) {
          return is_among(word, "-n -np --n --np") && boost::all(next, boost::is_digit());
        });
    if (count == rest_.end() || !meaning_of(colon[1])) return;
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
  /// The option in hand as it was typed, for errors.
  std::string option_;
  CommandLine line_;
  bool has_ranks_ = false;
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
