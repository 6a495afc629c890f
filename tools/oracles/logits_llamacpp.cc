// logits_llamacpp MODEL.gguf CONTEXT: each line of standard input holds token ids that continue one sequence, and is
// answered by a line with the logits after its last token. logits.py builds this against an installed llama.cpp.
#include <llama.h>

#include <cstdio>
#include <iostream>
#include <iterator>
#include <sstream>
#include <string>
#include <vector>

namespace {

llama_context* open_exact_context(llama_model* model, int tokens) {
  llama_context_params params = llama_context_default_params();
  params.n_ctx = tokens;
  params.n_threads = params.n_threads_batch = 1;
  params.type_k = params.type_v = GGML_TYPE_F32;
  params.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
  return llama_init_from_model(model, params);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  llama_backend_init();
  llama_model* model = llama_model_load_from_file(argv[1], llama_model_default_params());
  llama_context* context = model != nullptr ? open_exact_context(model, std::stoi(argv[2])) : nullptr;
  if (context == nullptr) return 1;
  const int vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(model));
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream ids(line);
    std::vector<llama_token> tokens(std::istream_iterator<llama_token>(ids), {});
    if (llama_decode(context, llama_batch_get_one(tokens.data(), static_cast<int>(tokens.size()))) != 0) return 1;
    const float* logits = llama_get_logits_ith(context, -1);
    for (int i = 0; i < vocabulary; ++i) std::printf("%.9g%c", logits[i], i + 1 < vocabulary ? ' ' : '\n');
  }
  llama_free(context);
  llama_model_free(model);
}
