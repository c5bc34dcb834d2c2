#include "core/key.hpp"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <boost/algorithm/hex.hpp>
#include <filesystem>
#include <halyard/core/error.hpp>

#include "core/file_descriptor.hpp"
#include "core/text.hpp"

namespace halyard {
namespace {

// Whoever has recorded a handshake can try keys at leisure, so a short one would be found.
constexpr std::size_t kShortestKey = 16;
constexpr std::size_t kLongestKey = 4096;

// Too short to be anybody's key.
constexpr std::string_view kOpenSecret = "open";

[[noreturn]] void refuse_key(const std::string& source, const std::string& reason) {
  throw system_error{Error::bad_key, concat(source, ' ', reason)};
}

Key parse_key(std::string_view text, const std::string& source) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  if (text.starts_with("\xff\xfe") && text.ends_with('\0'))
    refuse_key(source, "is in UTF-16; save it as UTF-8");
  std::string secret{trim(text)};
  std::erase_if(secret, [](char c) { return c == '\r' || c == '\n'; });
  if (secret.size() < kShortestKey || secret.size() > kLongestKey) {
    refuse_key(source,
               concat("is too ", secret.size() < kShortestKey ? "short" : "long",
                      ": a key has 16 to 4096 bytes; make one with `openssl rand -hex 32`"));
  }
  return detail::KeyAccess::make(std::move(secret));
}

// `forbidden` has the permission bits that the file must not have.
Key read_key_file(const std::string& path, mode_t forbidden) {
  const std::string source = concat("the key file '", path, "'");
  const auto require = [&](bool succeeded) {
    if (!succeeded) refuse_key(source, "cannot be read: " + last_system_error().message());
  };
  const int number = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY);
  require(number >= 0);
  const FileDescriptor file{number, "open"};
  struct stat status{};
  require(::fstat(number, &status) == 0);
  if (S_ISDIR(status.st_mode)) refuse_key(source, "is a folder");
  if ((status.st_mode & forbidden) != 0)
    refuse_key(source, "is open to other users; close it with `chmod 600`");
  std::string text(2 * kLongestKey, '\0');
  std::size_t size = 0;
  for (ssize_t count = 1; count != 0 && size < text.size(); size += static_cast<size_t>(count)) {
    count = TEMP_FAILURE_RETRY(::read(number, &text[size], text.size() - size));
    require(count >= 0);
  }
  text.resize(size);
  return parse_key(text, source);
}

// The file gets its name only once it is whole, and the first of several makers wins, also on NFS.
void make_key_file(const std::filesystem::path& path) {
  const auto require = [&](bool succeeded, const error_code& error) {
    if (succeeded) return;
    refuse_key(
        concat("the key file '", path.string(), "'"),
        concat("cannot be made: ", error.message(), "; set HALYARD_KEY or HALYARD_KEY_FILE"));
  };
  for (const auto& folder : {path.parent_path().parent_path(), path.parent_path()})
    ::mkdir(folder.c_str(), S_IRWXU);
  std::string draft = path.string() + ".XXXXXX";
  const int number = ::mkostemp(draft.data(), O_CLOEXEC);
  require(number >= 0, last_system_error());
  const FileDescriptor file{number, "mkostemp"};
  const std::string text = random_secret() + '\n';
  const bool is_there = ::write(number, text.data(), text.size()) == std::ssize(text) &&
                        ::fsync(number) == 0 &&
                        (::link(draft.c_str(), path.c_str()) == 0 || errno == EEXIST);
  const error_code error = last_system_error();
  ::unlink(draft.c_str());
  require(is_there, error);
}

}  // namespace

Key Key::from_text(std::string_view text) { return parse_key(text, "the key"); }

// A group may read it, because that is how containers get a secret that root owns.
Key Key::from_file(const std::string& path) { return read_key_file(path, S_IRWXO | S_IWGRP); }

Key Key::open() { return Key{std::string{kOpenSecret}}; }

bool detail::KeyAccess::is_open(const Key& key) {
  return !is_default(key) && secret_of(key) == kOpenSecret;
}

std::string random_secret() {
  std::string bytes(kRandomSecretSize / 2, '\0');
  if (::getentropy(bytes.data(), bytes.size()) != 0)
    throw system_error{last_system_error(), "getentropy"};
  return boost::algorithm::hex_lower(bytes);
}

DefaultKey::DefaultKey(const Variables& variables) {
  if (const std::string text = variables("HALYARD_KEY"); !text.empty()) {
    source_ = "HALYARD_KEY";
    named_ = parse_key(text, source_);
  } else if (const std::string path = variables("HALYARD_KEY_FILE"); !path.empty()) {
    source_ = path;
    named_ = Key::from_file(path);
  } else if (const std::string folder = variables("XDG_CONFIG_HOME"); folder.starts_with('/')) {
    source_ = users_file_ = folder + "/halyard/key";
  } else if (const std::string home = variables("HOME"); !home.empty()) {
    source_ = users_file_ = home + "/.config/halyard/key";
  } else {
    source_ = "nowhere, because HOME is not set";
  }
}

Key DefaultKey::get() const {
  if (is_named()) return named_;
  if (users_file_.empty())
    refuse_key("HOME", "is not set, so there is no key file; set HALYARD_KEY or HALYARD_KEY_FILE");
  if (::access(users_file_.c_str(), F_OK) != 0) make_key_file(users_file_);
  return read_key_file(users_file_, S_IRWXG | S_IRWXO);
}

}  // namespace halyard
