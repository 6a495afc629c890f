// Itemises what a model would need under a limit. It reads no weights.
#include <plimsoll/model.h>
#include <plimsoll/plan.h>

#include "or_exit.h"

int main(int count, char** words) {
  if (count != 3) fail("usage: plan MODEL MEMORY");
  const plimsoll::Model model = or_exit(plimsoll::Model::open(words[1]));
  plimsoll::Options options;
  options.memory = or_exit(plimsoll::parse_size(words[2], {}));

  const plimsoll::Plan plan = or_exit(plimsoll::make_plan(model, options));
  for (const plimsoll::PlanItem& item : plan.items) std::cout << item.name << ": " << to_string(item.bytes) << '\n';
  if (!plan.fits()) fail(plan.refusal->message);
  std::cout << to_string(plan.planned) << " in all, for a context of " << *plan.options.context << " tokens\n";
}
