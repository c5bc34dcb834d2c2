#pragma once

#include <pthread.h>

#include <memory>
#include <new>

namespace halyard {

/// This thread's own `T`, on the heap. Use it in place of `thread_local`: the block cache's
/// initial-exec pointer puts all of the library's thread-local data into static TLS, and `dlopen`
/// fails when that small area is full. It still works while the thread or the process ends.
template <class T>
T& per_thread() {
  static const pthread_key_t key = [] {
    pthread_key_t created{};
    if (::pthread_key_create(&created, [](void* own) { delete static_cast<T*>(own); }) != 0) {
      throw std::bad_alloc{};
    }
    return created;
  }();
  if (void* own = ::pthread_getspecific(key)) [[likely]]
    return *static_cast<T*>(own);
  auto own = std::make_unique<T>();
  if (::pthread_setspecific(key, own.get()) != 0) throw std::bad_alloc{};
  return *own.release();
}

}  // namespace halyard
