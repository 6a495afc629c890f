#pragma once

#include <gtest/gtest.h>

#include <string>

#include "kernels/instruction_set.h"

namespace plimsoll {

template <class Check>
void on_each_instruction_set(const Check& check) {
  for (const std::string_view name : instruction_sets()) {
    SCOPED_TRACE(std::string(name));
    ASSERT_TRUE(use_instruction_set(name));
    ASSERT_EQ(instruction_set(), name);
    check();
  }
  use_instruction_set(instruction_sets().front());
}

}  // namespace plimsoll
