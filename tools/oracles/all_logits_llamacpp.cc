// all_logits_llamacpp MODEL.gguf: reads token ids, and writes the logits after each as raw floats. llama.cpp has its
// default settings. With OUT.gguf TYPE after the model, it quantises that instead. divergence.py builds this.
#include <llama.h>

#include <algorithm>
#include <cstdio>
#include <iostream>
#include <iterator>
#include <map>
#include <string>
#include <thread>
#include <vector>

static int quantize(const char* from, const char* to, const char* type) {
  const std::map<std::string, llama_ftype> types{
      {"Q8_0", LLAMA_FTYPE_MOSTLY_Q8_0}, {"Q4_K_M", LLAMA_FTYPE_MOSTLY_Q4_K_M}, {"IQ4_XS", LLAMA_FTYPE_MOSTLY_IQ4_XS}};
  llama_model_quantize_params params = llama_model_quantize_default_params();
  params.ftype = types.at(type);
  return static_cast<int>(llama_model_quantize(from, to, &params));
}

int main(int argc, char** argv) {
  constexpr int kBatch = 256;
  llama_backend_init();
  if (argc == 4) return quantize(argv[1], argv[2], argv[3]);
  if (argc != 2) return 2;
  std::vector<llama_token> tokens(std::istream_iterator<llama_token>(std::cin), {});
  const int count = static_cast<int>(tokens.size());
  llama_model* model = llama_model_load_from_file(argv[1], llama_model_default_params());
  llama_context_params params = llama_context_default_params();
  params.n_ctx = count;
  params.n_threads = params.n_threads_batch = static_cast<int>(std::thread::hardware_concurrency());
  llama_context* context = model != nullptr ? llama_init_from_model(model, params) : nullptr;
  if (context == nullptr) return 1;
  const auto vocabulary = static_cast<size_t>(llama_vocab_n_tokens(llama_model_get_vocab(model)));
  std::vector<int8_t> wanted(kBatch, 1);
  for (int first = 0; first < count; first += kBatch) {
    llama_batch batch = llama_batch_get_one(&tokens[first], std::min(kBatch, count - first));
    batch.logits = wanted.data();
    if (llama_decode(context, batch) != 0) return 1;
    for (int i = 0; i < batch.n_tokens; ++i)
      std::fwrite(llama_get_logits_ith(context, i), sizeof(float), vocabulary, stdout);
  }
  llama_free(context);
  llama_model_free(model);
}
