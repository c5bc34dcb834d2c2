# shellcheck shell=bash
# Takes code out of the README and the manual, so that what is tested is what people read.
sources=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

# block_that_starts_with LINE
block_that_starts_with() {
  awk -v first="$1" '
    /^```/ { copies = 0; is_first = !inside; inside = !inside; next }
    is_first { copies = $0 == first; found += copies; is_first = 0 }
    copies
    END { exit found != 1 }
  ' "$sources/README.md" "$sources"/docs/*.md
}

# Each C++ block that is not a whole file, as the body of a coroutine.
fragments() {
  awk '
    /^```cpp/ {
      getline
      inside = $0 !~ /^\/\/ [a-z_]+\.cpp$/
      if (inside) printf "asio::awaitable<void> fragment_%d() {\n#line %d \"%s\"\n", ++count, FNR, FILENAME
    }
    /^```/ && inside { print "co_return; }"; inside = 0 }
    inside
    END { exit count == 0 }
  ' "$sources/README.md" "$sources"/docs/*.md
}
