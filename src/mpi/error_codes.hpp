#pragma once

#include <string>

// A code that Halyard returns is its own class, so that a program may compare it directly.
namespace halyard::mpi {

bool is_code(int number);

/// Throws for a number that is no code.
int class_of(int code);

/// The code's text. It includes the cause if this thread's last error had that code.
std::string text_of(int code);
void remember_cause(int code, const std::string& cause);

/// Adds a code to `error_class`, or a new class if that is null.
int add_code(const int* error_class);
void set_text(int code, const char* text);
/// Throws unless the program has added it, and has removed its text and the codes of a class.
void remove_code(int code, bool is_class);
void remove_text(int code);
/// The highest error code in use, at a stable address.
int* last_used_code();

}  // namespace halyard::mpi
