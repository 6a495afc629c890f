// Gives a fuzz target the files that are named, without libFuzzer.
#include <cstdio>
#include <fstream>
#include <iterator>
#include <vector>

#include "fuzz_target.h"

int main(int count, char** paths) {
  for (int i = 1; i < count; ++i) {
    std::fprintf(stderr, "%s\n", paths[i]);
    std::ifstream file(paths[i], std::ios::binary);
    if (!file) return 1;
    const std::vector<uint8_t> input(std::istreambuf_iterator<char>(file), {});
    LLVMFuzzerTestOneInput(input.data(), input.size());
  }
  return 0;
}
