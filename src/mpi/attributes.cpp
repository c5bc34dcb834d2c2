// Names and attributes, which are alike for communicators, datatypes and windows.

#include "mpi/attributes.hpp"

#include <climits>
#include <variant>

#include "mpi/arguments.hpp"
#include "mpi/datatypes/datatype.hpp"
#include "mpi/entry.hpp"
#include "mpi/error_codes.hpp"
#include "mpi/windows/window.hpp"
#include "mpi/world.hpp"

namespace halyard::mpi {
namespace {

template <class Handle>
struct Key {
  int (*copy)(Handle, int, void*, void*, void*, int*);
  int (*drop)(Handle, int, void*, void*);
  void* state;
};

using AnyKey = std::variant<Key<MPI_Comm>, Key<MPI_Datatype>, Key<MPI_Win>>;

// Above the predefined keys. A key's number is never reused, so attributes stay valid after their
// key is freed.
constexpr int kFirstKey = 1024;

/// Guards the keys and all attachments. It is never held during a callback.
constinit std::mutex attachments_mutex;

std::vector<AnyKey>& keys() {
  static auto& all = *new std::vector<AnyKey>;
  return all;
}

template <class Handle>
Key<Handle> key_of(int number) {
  const std::scoped_lock lock{attachments_mutex};
  const auto index = static_cast<std::size_t>(number) - kFirstKey;
  const auto* key = index < keys().size() ? std::get_if<Key<Handle>>(&keys()[index]) : nullptr;
  if (key == nullptr)
    fail(MPI_ERR_KEYVAL, number, " is no key that the program made for a ", kKindOf<Handle>.name);
  return *key;
}

Attachments& attachments_of(MPI_Comm comm) { return comm_of(comm); }
Attachments& attachments_of(MPI_Datatype type) { return *datatypes[type]; }
Attachments& attachments_of(MPI_Win window) { return *windows[window]; }

auto attributes_of(auto handle) {
  const Attachments& object = attachments_of(handle);
  const std::scoped_lock lock{attachments_mutex};
  return object.attributes;
}

std::optional<void*> find_attribute(auto handle, int key) {
  for (const auto& [number, value] : attributes_of(handle)) {
    if (number == key) return value;
  }
  return std::nullopt;
}

void check_callback(int code) {
  if (code != MPI_SUCCESS)
    fail(is_code(code) ? code : MPI_ERR_OTHER, "a key's callback returned ", code);
}

std::optional<void*> predefined_attribute(MPI_Comm /*comm*/, int key) {
  // The constant attributes, in the order of their keys from MPI_TAG_UB to MPI_APPNUM.
  static std::array values{INT_MAX, int{MPI_ANY_SOURCE}, int{MPI_PROC_NULL}, 0, 0};
  if (key >= MPI_TAG_UB && key <= MPI_APPNUM)
    return &values.at(static_cast<std::size_t>(key - MPI_TAG_UB));
  if (key == MPI_LASTUSEDCODE) return last_used_code();
  if (key == MPI_UNIVERSE_SIZE) return &world.size;
  return std::nullopt;
}

std::optional<void*> predefined_attribute(MPI_Datatype /*type*/, int /*key*/) {
  return std::nullopt;
}

std::optional<void*> predefined_attribute(MPI_Win handle, int key) {
  static int model = MPI_WIN_UNIFIED;
  Window& window = *windows[handle];
  if (key == MPI_WIN_BASE) return window.native.local().data();
  if (key == MPI_WIN_SIZE) return &window.own_size;
  if (key == MPI_WIN_DISP_UNIT) return &window.own_unit;
  if (key == MPI_WIN_CREATE_FLAVOR) return &window.flavor;
  if (key == MPI_WIN_MODEL) return &model;
  return std::nullopt;
}

template <class Handle>
struct Functions {
  static void set_name(Handle handle, const char* name) {
    Attachments& object = attachments_of(handle);
    const std::string_view text = std::string_view{&at(name)}.substr(0, MPI_MAX_OBJECT_NAME - 1);
    const std::scoped_lock lock{attachments_mutex};
    object.name = text.substr(0, text.find_last_not_of(' ') + 1);
  }

  static void get_name(Handle handle, char* name, int* length) {
    if (reinterpret_cast<std::uintptr_t>(handle) == kKindOf<Handle>.null) {
      const char* other = std::is_same_v<Handle, MPI_Win> ? "MPI_WIN_NULL" : "MPI_DATATYPE_NULL";
      at(length) = put_text(name, std::is_same_v<Handle, MPI_Comm> ? "MPI_COMM_NULL" : other,
                            MPI_MAX_OBJECT_NAME);
      return;
    }
    const Attachments& object = attachments_of(handle);
    const std::scoped_lock lock{attachments_mutex};
    at(length) = put_text(name, object.name, MPI_MAX_OBJECT_NAME);
  }

  static void create_keyval(decltype(Key<Handle>::copy) copy, decltype(Key<Handle>::drop) drop,
                            int* key, void* state) {
    const std::scoped_lock lock{attachments_mutex};
    at(key) = kFirstKey + static_cast<int>(keys().size());
    keys().emplace_back(Key<Handle>{copy, drop, state});
  }

  static void free_keyval(int* key) {
    key_of<Handle>(at(key));
    *key = MPI_KEYVAL_INVALID;
  }

  static void delete_attr(Handle handle, int number) {
    Attachments& object = attachments_of(handle);
    const Key<Handle> key = key_of<Handle>(number);
    const std::optional<void*> value = find_attribute(handle, number);
    if (value && key.drop != nullptr) check_callback(key.drop(handle, number, *value, key.state));
    const std::scoped_lock lock{attachments_mutex};
    std::erase_if(object.attributes, [&](const auto& entry) { return entry.first == number; });
  }

  static void set_attr(Handle handle, int key, void* value) {
    delete_attr(handle, key);
    Attachments& object = attachments_of(handle);
    const std::scoped_lock lock{attachments_mutex};
    object.attributes.emplace_back(key, value);
  }

  static void get_attr(Handle handle, int key, void* value, int* flag) {
    std::optional<void*> found = find_attribute(handle, key);
    if (!found) found = predefined_attribute(handle, key);
    if (!found) key_of<Handle>(key);
    put_flag(flag, found.has_value());
    if (found) put_address(value, *found);
  }
};

#define HALYARD_MPI_ATTACHING(kind, Handle)                               \
  constexpr auto kind##_set_name = Functions<Handle>::set_name;           \
  constexpr auto kind##_get_name = Functions<Handle>::get_name;           \
  constexpr auto kind##_create_keyval = Functions<Handle>::create_keyval; \
  constexpr auto kind##_free_keyval = Functions<Handle>::free_keyval;     \
  constexpr auto kind##_set_attr = Functions<Handle>::set_attr;           \
  constexpr auto kind##_get_attr = Functions<Handle>::get_attr;           \
  constexpr auto kind##_delete_attr = Functions<Handle>::delete_attr

HALYARD_MPI_ATTACHING(Comm, MPI_Comm);
HALYARD_MPI_ATTACHING(Type, MPI_Datatype);
HALYARD_MPI_ATTACHING(Win, MPI_Win);

constexpr auto Keyval_create = Comm_create_keyval;
constexpr auto Keyval_free = Comm_free_keyval;
constexpr auto Attr_put = Comm_set_attr;
constexpr auto Attr_get = Comm_get_attr;
constexpr auto Attr_delete = Comm_delete_attr;

}  // namespace

template <class Handle>
void copy_attributes(Handle from, Attachments& to) {
  for (const auto& [number, value] : attributes_of(from)) {
    const Key<Handle> key = key_of<Handle>(number);
    void* copied = value;
    // MPI_COMM_DUP_FN and the other predefined copy callbacks have the value 1.
    int is_copied = reinterpret_cast<std::uintptr_t>(key.copy) == 1 ? 1 : 0;
    if (key.copy != nullptr && is_copied == 0)
      check_callback(
          key.copy(from, number, key.state, value, static_cast<void*>(&copied), &is_copied));
    if (is_copied != 0) to.attributes.emplace_back(number, copied);
  }
}

template <class Handle>
void delete_attributes(Handle owner) {
  for (auto left = attributes_of(owner); !left.empty(); left = attributes_of(owner))
    Functions<Handle>::delete_attr(owner, left.back().first);
}

template void copy_attributes(MPI_Comm, Attachments&);
template void copy_attributes(MPI_Datatype, Attachments&);
template void delete_attributes(MPI_Comm);
template void delete_attributes(MPI_Datatype);
template void delete_attributes(MPI_Win);

}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_ATTRIBUTES)
