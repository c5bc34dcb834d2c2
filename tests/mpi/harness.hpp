#pragma once

#include <mpi.h>

#include <numeric>
#include <vector>

// Tests that are plain MPI programs, so that they also run on another library. Every rank runs
// each case, with MPI_ERRORS_ARE_FATAL unless the case says otherwise.
namespace test {

using Ints = std::vector<int>;

/// A case of one's own runs only if its name is given, and may end the job.
enum class Run : bool { always, on_its_own };

struct Case {
  Case(const char* name, Run run, void (*body)()) noexcept;
};

/// In MPI_COMM_WORLD.
extern int rank;
extern int ranks;

inline int next() { return (rank + 1) % ranks; }
inline int previous() { return (rank + ranks - 1) % ranks; }

/// Aborts the job unless it holds.
void expect(bool holds, const char* text, const char* file, int line);

inline Ints counting(int count, int first = 0) {
  Ints values(static_cast<std::size_t>(count));
  std::iota(values.begin(), values.end(), first);
  return values;
}

inline int count_in(const MPI_Status& status, MPI_Datatype type = MPI_INT) {
  int count = -1;
  MPI_Get_count(&status, type, &count);
  return count;
}

inline int class_of(int code) {
  int error_class = -1;
  MPI_Error_class(code, &error_class);
  return error_class;
}

inline MPI_Datatype committed(MPI_Datatype type) {
  MPI_Type_commit(&type);
  return type;
}

/// An int, and a gap of the same size.
inline MPI_Datatype spaced_int() {
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &type);
  return committed(type);
}

/// Each value, followed by -1.
inline Ints spaced(const Ints& values) {
  Ints result;
  for (const int value : values) result.insert(result.end(), {value, -1});
  return result;
}

/// For a scope, errors are returned.
struct ErrorsReturn {
  ErrorsReturn() { set(MPI_ERRORS_RETURN); }
  ErrorsReturn(const ErrorsReturn&) = delete;
  ErrorsReturn& operator=(const ErrorsReturn&) = delete;
  ~ErrorsReturn() { set(MPI_ERRORS_ARE_FATAL); }

  static void set(MPI_Errhandler handler) {
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
  }
};

}  // namespace test

#define EXPECT(...) test::expect(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)
#define EXPECT_ERROR(error_class, ...) EXPECT(test::class_of(__VA_ARGS__) == (error_class))

#define MPI_CASE_AS(name, run)                    \
  void name();                                    \
  const test::Case name##_case{#name, run, name}; \
  void name()
#define MPI_CASE(name) MPI_CASE_AS(name, test::Run::always)
#define MPI_CASE_ON_ITS_OWN(name) MPI_CASE_AS(name, test::Run::on_its_own)
