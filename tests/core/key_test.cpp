#include "core/key.hpp"

#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <future>
#include <map>
#include <set>

#include "support/catch.hpp"
#include "support/temporary_folder.hpp"

namespace test {
namespace {

using halyard::DefaultKey;
using halyard::Key;

std::string secret_of(const Key& key) {
  return std::string{halyard::detail::KeyAccess::secret_of(key)};
}

DefaultKey default_key_with(std::map<std::string, std::string> variables) {
  return DefaultKey{[&](const std::string& name) { return variables[name]; }};
}

std::string save_key(const TemporaryFolder& folder, const std::string& text, mode_t mode = 0600) {
  const std::string path = folder.path() + "/saved key";
  std::ofstream{path} << text;
  ::chmod(path.c_str(), mode);
  return path;
}

TEST_CASE("A key is the same however it was saved or typed") {
  const TemporaryFolder folder;
  for (const char* text : {"0123456789abcdef", "0123456789abcdef\n", "0123456789abcdef\r\n",
                           " \t0123456789abcdef \r\n\r\n", "\357\273\2770123456789abcdef\r\n",
                           "01234567\r\n89abcdef\r\n"}) {
    CAPTURE(text);
    CHECK(secret_of(Key::from_text(text)) == "0123456789abcdef");
    CHECK(secret_of(Key::from_file(save_key(folder, text))) == "0123456789abcdef");
  }
}

TEST_CASE("A key that cannot be used is refused with the cause, and is not quoted") {
  const TemporaryFolder folder;
  const auto refuses = [](const std::string& path, const char* cause) {
    const Thrown thrown = thrown_by([&] { Key::from_file(path); });
    CAPTURE(thrown.what);
    CHECK((thrown.code == halyard::Error::bad_key && contains(thrown.what, cause)));
    CHECK((contains(thrown.what, path) && !contains(thrown.what, "zzz")));
  };
  refuses(save_key(folder, ""), "too short");
  refuses(save_key(folder, std::string(15, 'z') + "\n"), "too short");
  refuses(save_key(folder, std::string(100'000, 'z')), "too long");
  refuses(save_key(folder, "\xff\xfe" + std::string(31, 'z') + '\0'), "UTF-16");
  refuses(save_key(folder, std::string(32, 'z'), 0644), "chmod 600");
  refuses(folder.path() + "/absent", "No such file");
  refuses(folder.path(), "folder");
  CHECK_NOTHROW(Key::from_file(save_key(folder, std::string(32, 'z'), 0440)));
  CHECK(thrown_by([] { Key::from_text("open"); }).code == halyard::Error::bad_key);
}

TEST_CASE("The user's key file is made once, private and random, also by many at the same time") {
  const TemporaryFolder home;
  const DefaultKey key = default_key_with({{"HOME", home.path()}});
  const std::filesystem::path file = home.path() + "/.config/halyard/key";
  CHECK_FALSE(std::filesystem::exists(file));
  std::vector<std::future<std::string>> makers(8);
  for (auto& maker : makers)
    maker = std::async(std::launch::async, [&] { return secret_of(key.get()); });
  std::set<std::string> secrets;
  for (auto& maker : makers) secrets.insert(maker.get());
  CHECK(secrets == std::set{secret_of(Key::from_file(file))});
  CHECK(secrets.begin()->size() == 64);
  CHECK(std::filesystem::status(file).permissions() == std::filesystem::perms{0600});
  CHECK(std::ranges::distance(std::filesystem::directory_iterator{file.parent_path()}) == 1);
  CHECK(secret_of(default_key_with({{"XDG_CONFIG_HOME", home.path()}}).get()) != *secrets.begin());

  ::chmod(file.c_str(), 0640);
  CHECK(contains(thrown_by([&] { std::ignore = key.get(); }).what, "chmod 600"));
}

TEST_CASE("HALYARD_KEY comes before HALYARD_KEY_FILE, and that before the user's key file") {
  const TemporaryFolder home;
  std::map<std::string, std::string> variables{
      {"HOME", home.path()},
      {"HALYARD_KEY_FILE", save_key(home, "the key in the file")},
      {"HALYARD_KEY", "the key in the variable"}};
  CHECK(secret_of(default_key_with(variables).get()) == "the key in the variable");
  variables.erase("HALYARD_KEY");
  CHECK(secret_of(default_key_with(variables).get()) == "the key in the file");
  CHECK_FALSE(std::filesystem::exists(home.path() + "/.config"));
  for (const char* no_home : {"", "/proc/none"}) {
    const DefaultKey key = default_key_with({{"HOME", no_home}});
    CHECK(contains(thrown_by([&] { std::ignore = key.get(); }).what, "set HALYARD_KEY"));
  }
}

}  // namespace
}  // namespace test
