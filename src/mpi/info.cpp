#include "mpi/info.hpp"

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <charconv>
#include <cstdio>
#include <memory>
#include <set>

#include "mpi/arguments.hpp"
#include "mpi/entry.hpp"
#include "mpi/table.hpp"

namespace halyard::mpi {
namespace {

constinit Table<MPI_Info, std::unique_ptr<Hints>> infos;
constinit std::mutex hints_mutex;

[[gnu::constructor]] void define_environment_info() {
  infos.define(MPI_INFO_ENV, std::make_unique<Hints>());
}

Hints hints_of(MPI_Info info) {
  const std::scoped_lock lock{hints_mutex};
  return *infos[info];
}

std::string_view checked_key(const char* key) {
  const std::string_view text = key == nullptr ? "" : key;
  if (text.empty() || text.size() >= MPI_MAX_INFO_KEY)
    fail(MPI_ERR_INFO_KEY, "the key has ", text.size(), " characters");
  return text;
}

Hints::iterator find_hint(Hints& hints, std::string_view key) {
  return std::ranges::find(hints, key, &Hints::value_type::first);
}

std::optional<std::string> look_up(MPI_Info info, const char* key, int* flag) {
  Hints hints = hints_of(info);
  const auto found = find_hint(hints, checked_key(key));
  put_flag(flag, found != hints.end());
  return found == hints.end() ? std::nullopt : std::optional{found->second};
}

void Info_create(MPI_Info* info) { at(info) = make_info(); }
void Info_create_env(int /*argc*/, char** /*argv*/, MPI_Info* info) { Info_create(info); }
void Info_dup(MPI_Info info, MPI_Info* copy) { at(copy) = make_info(hints_of(info)); }
void Info_free(MPI_Info* info) { infos.take(at(info)); }

void Info_set(MPI_Info info, const char* key, const char* value) {
  Hints& hints = *infos[info];
  if (value == nullptr || std::string_view{value}.size() >= MPI_MAX_INFO_VAL)
    fail(MPI_ERR_INFO_VALUE, "the value of '", checked_key(key), "' is null or too long");
  const std::scoped_lock lock{hints_mutex};
  const auto found = find_hint(hints, checked_key(key));
  (found == hints.end() ? hints.emplace_back(key, "") : *found).second = value;
}

void Info_delete(MPI_Info info, const char* key) {
  Hints& hints = *infos[info];
  const std::scoped_lock lock{hints_mutex};
  const auto found = find_hint(hints, checked_key(key));
  if (found == hints.end()) fail(MPI_ERR_INFO_NOKEY, "there is no key '", key, "'");
  hints.erase(found);
}

void Info_get(MPI_Info info, const char* key, int length, char* value, int* flag) {
  checked_count(length, "the length", MPI_ERR_ARG);
  if (const auto found = look_up(info, key, flag))
    put_text(value, *found, static_cast<std::size_t>(length) + 1);
}

void Info_get_string(MPI_Info info, const char* key, int* room, char* value, int* flag) {
  checked_count(at(room), "the length", MPI_ERR_ARG);
  const auto found = look_up(info, key, flag);
  if (!found) return;
  if (*room != 0) put_text(value, *found, static_cast<std::size_t>(*room));
  *room = static_cast<int>(found->size()) + 1;
}

void Info_get_valuelen(MPI_Info info, const char* key, int* length, int* flag) {
  if (const auto found = look_up(info, key, flag)) at(length) = static_cast<int>(found->size());
}

void Info_get_nkeys(MPI_Info info, int* count) { put_count(count, std::ssize(hints_of(info))); }

void Info_get_nthkey(MPI_Info info, int index, char* key) {
  const Hints hints = hints_of(info);
  if (index < 0 || index >= std::ssize(hints))
    fail(MPI_ERR_ARG, "there is no key number ", index, " among ", hints.size());
  put_text(key, hints[static_cast<std::size_t>(index)].first, MPI_MAX_INFO_KEY);
}

}  // namespace

MPI_Info make_info(Hints hints) { return infos.add(std::make_unique<Hints>(std::move(hints))); }

void check_info(MPI_Info info) {
  if (info != MPI_INFO_NULL) std::ignore = infos[info];
}

std::optional<std::string> hint_in(MPI_Info info, std::string_view key) {
  if (info == MPI_INFO_NULL) return std::nullopt;
  const auto trimmed = [](const std::string& text) {
    return boost::trim_copy(text, std::locale::classic());
  };
  std::optional<std::string> found;
  for (const auto& [name, value] : hints_of(info)) {
    if (is_word(trimmed(name), key)) found = trimmed(value);
  }
  return found;
}

bool is_word(std::string_view value, std::string_view word) {
  return boost::iequals(value, word, std::locale::classic());
}

std::optional<MPI_Count> number_in(std::string_view value, int base) {
  if (value.starts_with('+')) value.remove_prefix(1);
  MPI_Count number = 0;
  const auto [end, error] =
      std::from_chars(value.data(), value.data() + value.size(), number, base);
  const bool is_number = error == std::errc{} && end == value.data() + value.size() && number >= 0;
  return is_number ? std::optional{number} : std::nullopt;
}

void ignore_hint(std::string_view key, std::string_view value, const char* expected) {
  static auto& ignored = *new std::set<std::string>;
  const std::scoped_lock lock{hints_mutex};
  if (!ignored.emplace(key).second) return;
  const std::string line =
      concat("halyard: the hint ", key, " is ignored: '", value, "' is not ", expected, '\n');
  std::ignore = std::fputs(line.c_str(), stderr);
}

}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_INFO)
