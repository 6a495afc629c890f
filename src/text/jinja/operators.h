// Python's truth, comparisons and arithmetic. Integers have 64 bits, and overflow is an error.
#pragma once

#include <compare>

#include "text/jinja/syntax.h"
#include "text/jinja/value.h"

namespace plimsoll::jinja {

bool truthy(const Value& value);
bool equal(const Value& a, const Value& b);
std::partial_ordering order(const Value& a, const Value& b);
bool contains(const Value& whole, const Value& part);

// `op` is kEqual or one after it.
bool compare(Operator op, const Value& a, const Value& b);
// `op` is one before kEqual.
Value calculate(Operator op, const Value& a, const Value& b);

// The whole part of a float.
int64_t truncate(double number);

}  // namespace plimsoll::jinja
