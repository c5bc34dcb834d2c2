#include "mpi/mpich/callbacks.hpp"

#include <new>

namespace halyard::mpi::mpich {
namespace {

/// A copy on the heap, for `std::free`.
template <class T>
T* kept(const T& value) {
  return new (allocate(1, sizeof(T))) T{value};
}

/// The program's callback with the type that it really has.
template <class Function>
Function* as(auto* pointer) {
  // NOLINTNEXTLINE(bugprone-casting-through-void): a direct cast gets a warning
  return reinterpret_cast<Function*>(reinterpret_cast<void*>(pointer));
}

/// Halyard must see a callback that is missing, to refuse it or to leave it out.
template <class Function>
Function* unless_null(auto* theirs, Function* ours) {
  return theirs == nullptr ? nullptr : ours;
}

struct Closure {
  void* function;
  MPIX_Destructor_function* destroy;
  void* state;

  static void end(void* self) {
    const auto& closure = *static_cast<Closure*>(self);
    if (closure.destroy != nullptr) closure.destroy(closure.state);
    std::free(self);
  }
};

template <class Count>
int create_operation(auto* function, int commutes, MPI_Op* made) {
  // Halyard passes a large reduction in parts, whose counts fit an int.
  MPIX_User_function_x* reduce = [](void* in, void* out, MPI_Count count, MPI_Datatype type,
                                    void* theirs) {
    auto their_count = static_cast<Count>(count);
    int their_type = Handle<MPI_Datatype>::out(type);
    as<void(void*, void*, Count*, int*)>(theirs)(in, out, &their_count, &their_type);
  };
  return With<Usual, Usual, Usual, Opaque>::call(HALYARD_MPI_FORWARDED(MPIX_Op_create_x),
                                                 unless_null(function, reduce), nullptr, commutes,
                                                 reinterpret_cast<void*>(function), made);
}

auto handler_maker(MPI_Comm) { return HALYARD_MPI_FORWARDED(MPIX_Comm_create_errhandler_x); }
auto handler_maker(MPI_Win) { return HALYARD_MPI_FORWARDED(MPIX_Win_create_errhandler_x); }
auto handler_maker(MPI_File) { return HALYARD_MPI_FORWARDED(MPIX_File_create_errhandler_x); }
auto handler_maker(MPI_Session) { return HALYARD_MPI_FORWARDED(MPIX_Session_create_errhandler_x); }

struct KeyCallbacks {
  using Copy = int(int, int, void*, void*, void*, int*);
  using Delete = int(int, int, void*, void*);
  // MPICH's bindings for C++ and Fortran call the program's functions through these.
  using CopyProxy = int(Copy*, int, int, void*, int, void*, void*, int*);
  using DeleteProxy = int(Delete*, int, int, int, void*, void*);

  template <class Object>
  static int on_copy(Object object, int key, void* state, void* value, void* copied, int* flag) {
    const auto& self = *static_cast<const KeyCallbacks*>(state);
    const int theirs = Handle<Object>::out(object);
    return Code::in(
        self.copy_proxy == nullptr
            ? self.copy(theirs, key, self.state, value, copied, flag)
            : self.copy_proxy(self.copy, theirs, key, self.state, 0, value, copied, flag));
  }

  template <class Object>
  static int on_delete(Object object, int key, void* value, void* state) {
    const auto& self = *static_cast<const KeyCallbacks*>(state);
    const int theirs = Handle<Object>::out(object);
    return Code::in(self.drop_proxy == nullptr
                        ? self.drop(theirs, key, value, self.state)
                        : self.drop_proxy(self.drop, theirs, key, 0, value, self.state));
  }

  Copy* copy;
  Delete* drop;
  void* state;
  CopyProxy* copy_proxy = nullptr;
  DeleteProxy* drop_proxy = nullptr;
  int key = 0;
  KeyCallbacks* older = nullptr;
};

// Never freed, because attributes outlive their key.
constinit std::atomic<KeyCallbacks*> newest_key = nullptr;

struct RequestCallbacks {
  static int on_query(void* state, MPI_Status* status) {
    const auto& self = *static_cast<const RequestCallbacks*>(state);
    TheirStatus theirs{0, 0, Rank::out(MPI_ANY_SOURCE), Tag::out(MPI_ANY_TAG), MPI_SUCCESS};
    const int code = self.run(self.query, &theirs);
    if (status == MPI_STATUS_IGNORE) return code;
    const int error = theirs.error == MPI_SUCCESS ? status->MPI_ERROR : Code::in(theirs.error);
    *status = ReadStatus::in({theirs.size_low, theirs.size_high_and_cancelled,
                              Rank::in(theirs.source), Tag::in(theirs.tag), error});
    return code;
  }

  static int on_free(void* state) {
    const RequestCallbacks self = *static_cast<const RequestCallbacks*>(state);
    std::free(state);
    return self.run(self.release);
  }

  static int on_cancel(void* state, int is_complete) {
    const auto& self = *static_cast<const RequestCallbacks*>(state);
    return self.is_fortran ? self.run(self.cancel, &is_complete)
                           : self.run(self.cancel, is_complete);
  }

  template <class... Arguments>
  int run(auto* function, Arguments... arguments) const {
    int code = MPI_SUCCESS;
    if (function == nullptr) return code;
    if (is_fortran) {
      as<void(void*, Arguments..., int*)>(function)(state, arguments..., &code);
    } else {
      code = as<int(void*, Arguments...)>(function)(state, arguments...);
    }
    return Code::in(code);
  }

  MPI_Grequest_query_function* query;
  MPI_Grequest_free_function* release;
  MPI_Grequest_cancel_function* cancel;
  void* state;
  bool is_fortran = false;
};

constinit thread_local RequestCallbacks* last_started = nullptr;

struct Representation {
  template <void* Representation::* function, class Count>
  static int convert(void* buffer, MPI_Datatype type, Count count, void* file_buffer,
                     MPI_Offset position, void* state) {
    const auto& self = *static_cast<const Representation*>(state);
    return Code::in(as<int(void*, int, Count, void*, MPI_Offset, void*)>(self.*function)(
        buffer, Handle<MPI_Datatype>::out(type), count, file_buffer, position, self.state));
  }

  static int measure(MPI_Datatype type, MPI_Aint* result, void* state) {
    const auto& self = *static_cast<const Representation*>(state);
    return Code::in(as<int(int, MPI_Aint*, void*)>(self.extent)(Handle<MPI_Datatype>::out(type),
                                                                result, self.state));
  }

  void* read;
  void* write;
  MPI_Datarep_extent_function* extent;
  void* state;
};

int freed_on_failure(void* state, int code) {
  if (code != MPI_SUCCESS) std::free(state);
  return code;
}

}  // namespace

int CreateOperation::call(decltype(&MPI_Op_create), MPI_User_function* function, int commutes,
                          MPI_Op* made) {
  return create_operation<int>(function, commutes, made);
}

int CreateOperation::call(decltype(&MPI_Op_create_c), MPI_User_function_c* function, int commutes,
                          MPI_Op* made) {
  return create_operation<MPI_Count>(function, commutes, made);
}

int CreateOperation::call(decltype(&MPIX_Op_create_x) create, MPIX_User_function_x* function,
                          MPIX_Destructor_function* destroy, int commutes, void* state,
                          MPI_Op* made) {
  MPIX_User_function_x* reduce = [](void* in, void* out, MPI_Count count, MPI_Datatype type,
                                    void* self) {
    const auto& closure = *static_cast<const Closure*>(self);
    as<void(void*, void*, MPI_Count, int, void*)>(closure.function)(
        in, out, count, Handle<MPI_Datatype>::out(type), closure.state);
  };
  Closure* closure = kept(Closure{reinterpret_cast<void*>(function), destroy, state});
  return freed_on_failure(closure, With<>::call(create, unless_null(function, reduce), Closure::end,
                                                commutes, closure, made));
}

template <class Object>
int CreateHandler<Object>::call(int (*)(Plain*, MPI_Errhandler*), Plain* function,
                                MPI_Errhandler* made) {
  WithState* handle = [](Object object, int code, void* theirs) {
    auto their_object = Handle<Object>::out(object);
    int their_code = Code::out(code);
    as<void(Given<Object>*, int*, ...)>(theirs)(&their_object, &their_code);
  };
  return With<>::call(handler_maker(Object{}), unless_null(function, handle), nullptr,
                      reinterpret_cast<void*>(function), made);
}

template <class Object>
int CreateHandler<Object>::call(int (*create)(WithState*, MPIX_Destructor_function*, void*,
                                              MPI_Errhandler*),
                                WithState* function, MPIX_Destructor_function* destroy, void* state,
                                MPI_Errhandler* made) {
  WithState* handle = [](Object object, int code, void* self) {
    const auto& closure = *static_cast<const Closure*>(self);
    as<void(Given<Object>, int, void*)>(closure.function)(Handle<Object>::out(object),
                                                          Code::out(code), closure.state);
  };
  Closure* closure = kept(Closure{reinterpret_cast<void*>(function), destroy, state});
  // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the handler owns it, and `Closure::end` frees it
  return freed_on_failure(
      closure, With<>::call(create, unless_null(function, handle), Closure::end, closure, made));
}

template struct CreateHandler<MPI_Comm>;
template struct CreateHandler<MPI_File>;
template struct CreateHandler<MPI_Session>;
template struct CreateHandler<MPI_Win>;

template <class Object>
int CreateKey<Object>::call(int (*create)(Copy*, Delete*, int*, void*), Copy* copy, Delete* drop,
                            int* key, void* state) {
  KeyCallbacks* callbacks =
      kept(KeyCallbacks{as<KeyCallbacks::Copy>(copy), as<KeyCallbacks::Delete>(drop), state});
  const int code = create(unless_null(copy, &KeyCallbacks::on_copy<Object>),
                          unless_null(drop, &KeyCallbacks::on_delete<Object>), key, callbacks);
  if (code != MPI_SUCCESS) return freed_on_failure(callbacks, Code::out(code));
  callbacks->key = *key;
  while (!newest_key.compare_exchange_weak(callbacks->older, callbacks)) {
  }
  return MPI_SUCCESS;
}

template struct CreateKey<MPI_Comm>;
template struct CreateKey<MPI_Datatype>;
template struct CreateKey<MPI_Win>;

int StartRequest::call(decltype(&MPI_Grequest_start) start, MPI_Grequest_query_function* query,
                       MPI_Grequest_free_function* release, MPI_Grequest_cancel_function* cancel,
                       void* state, MPI_Request* made) {
  RequestCallbacks* callbacks = kept(RequestCallbacks{query, release, cancel, state});
  const int code = With<>::call(start, RequestCallbacks::on_query, RequestCallbacks::on_free,
                                RequestCallbacks::on_cancel, callbacks, made);
  last_started = code == MPI_SUCCESS ? callbacks : nullptr;
  return freed_on_failure(callbacks, code);
}

template <class Count>
int RegisterRepresentation::call(int (*add)(const char*, Convert<Count>*, Convert<Count>*,
                                            MPI_Datarep_extent_function*, void*),
                                 const char* name, Convert<Count>* read, Convert<Count>* write,
                                 MPI_Datarep_extent_function* extent, void* state) {
  using Self = Representation;
  Self* self =
      kept(Self{reinterpret_cast<void*>(read), reinterpret_cast<void*>(write), extent, state});
  return freed_on_failure(self,
                          Code::out(add(name, unless_null(read, &Self::convert<&Self::read, Count>),
                                        unless_null(write, &Self::convert<&Self::write, Count>),
                                        unless_null(extent, &Self::measure), self)));
}

template int RegisterRepresentation::call(decltype(&MPI_Register_datarep), const char*,
                                          Convert<int>*, Convert<int>*,
                                          MPI_Datarep_extent_function*, void*);
template int RegisterRepresentation::call(decltype(&MPI_Register_datarep_c), const char*,
                                          Convert<MPI_Count>*, Convert<MPI_Count>*,
                                          MPI_Datarep_extent_function*, void*);

extern "C" {

/// What MPI_COMM_DUP_FN and its kin stand for.
HALYARD_API int MPIR_Dup_fn(int /*object*/, int /*key*/, void* /*state*/, void* value, void* copied,
                            int* flag) {
  *static_cast<void**>(copied) = value;
  *flag = 1;
  return MPI_SUCCESS;
}

// MPICH's bindings call each of these two right after they have made the key or the request.

HALYARD_API void MPII_Keyval_set_proxy(int key, void* copy, void* drop) {
  KeyCallbacks* callbacks = newest_key;
  while (callbacks != nullptr && callbacks->key != key) callbacks = callbacks->older;
  if (callbacks == nullptr) return;
  callbacks->copy_proxy = as<KeyCallbacks::CopyProxy>(copy);
  callbacks->drop_proxy = as<KeyCallbacks::DeleteProxy>(drop);
}

HALYARD_API void MPII_Grequest_set_lang_f77(int /*request*/) {
  if (RequestCallbacks* callbacks = std::exchange(last_started, nullptr))
    callbacks->is_fortran = true;
}
}

}  // namespace halyard::mpi::mpich
