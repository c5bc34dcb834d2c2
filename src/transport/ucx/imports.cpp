#include "transport/ucx/imports.hpp"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <span>

namespace halyard::ucx {
namespace {

template <class T>
T* pointer_to(std::uintptr_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr): ELF has only numbers
}

class LoadedObject {
 public:
  explicit LoadedObject(const dl_phdr_info& info)
      : base_{info.dlpi_addr}, segments_{info.dlpi_phdr, info.dlpi_phnum} {}

  [[nodiscard]] bool holds(std::uintptr_t address) const {
    return std::ranges::any_of(segments_, [&](const Elf64_Phdr& segment) {
      return segment.p_type == PT_LOAD && address - (base_ + segment.p_vaddr) < segment.p_memsz;
    });
  }

  [[nodiscard]] bool redirect(std::string_view name, void* replacement) const {
    const auto* symbols = table<Elf64_Sym>(DT_SYMTAB);
    const auto* names = table<char>(DT_STRTAB);
    bool found = false;
    for (const auto& [start, size] : {std::pair{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}}) {
      for (const Elf64_Rela& relocation :
           std::span{table<Elf64_Rela>(start), entry(size) / sizeof(Elf64_Rela)}) {
        if (names + symbols[ELF64_R_SYM(relocation.r_info)].st_name != name) continue;
        if (!overwrite(base_ + relocation.r_offset, replacement)) return false;
        found = true;
      }
    }
    return found;
  }

 private:
  [[nodiscard]] Elf64_Phdr segment(Elf64_Word type) const {
    const auto found = std::ranges::find(segments_, type, &Elf64_Phdr::p_type);
    return found == segments_.end() ? Elf64_Phdr{} : *found;
  }

  [[nodiscard]] std::uintptr_t entry(Elf64_Sxword tag) const {
    const Elf64_Phdr dynamic = segment(PT_DYNAMIC);
    const std::span entries{pointer_to<const Elf64_Dyn>(base_ + dynamic.p_vaddr),
                            dynamic.p_memsz / sizeof(Elf64_Dyn)};
    const auto found = std::ranges::find(entries, tag, &Elf64_Dyn::d_tag);
    return found == entries.end() ? 0 : found->d_un.d_val;
  }

  // Some loaders turn these offsets into addresses, and others do not.
  template <class T>
  [[nodiscard]] const T* table(Elf64_Sxword tag) const {
    return pointer_to<const T>(holds(entry(tag)) ? entry(tag) : base_ + entry(tag));
  }

  [[nodiscard]] bool overwrite(std::uintptr_t slot, void* value) const {
    const auto page_size = static_cast<std::uintptr_t>(::sysconf(_SC_PAGESIZE));
    const auto page_of = [&](std::uintptr_t address) { return address - (address % page_size); };
    void* const page = pointer_to<void>(page_of(slot));
    if (::mprotect(page, page_size, PROT_READ | PROT_WRITE) != 0) return false;
    std::atomic_ref{*pointer_to<void*>(slot)} = value;
    const Elf64_Phdr sealed = segment(PT_GNU_RELRO);
    const std::uintptr_t start = base_ + sealed.p_vaddr;
    if (slot >= start && slot < page_of(start + sealed.p_memsz)) {
      ::mprotect(page, page_size, PROT_READ);
    }
    return true;
  }

  std::uintptr_t base_;
  std::span<const Elf64_Phdr> segments_;
};

}  // namespace

bool redirect_import(const void* inside, std::string_view name, void* replacement) {
  bool done = false;
  auto visit = [&](const LoadedObject& object) {
    if (!object.holds(reinterpret_cast<std::uintptr_t>(inside))) return 0;
    done = object.redirect(name, replacement);
    return 1;
  };
  ::dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t /*size*/, void* visitor) {
        return (*static_cast<decltype(visit)*>(visitor))(LoadedObject{*info});
      },
      &visit);
  return done;
}

}  // namespace halyard::ucx
