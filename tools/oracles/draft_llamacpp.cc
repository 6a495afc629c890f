// draft_llamacpp MODEL.gguf STEPS: reads token ids. The trunk takes all but the last STEPS, and the draft layer takes
// those one by one, each with its own state of the one before. It prints the logits after each of them.
#include <llama.h>

#include <cstdio>
#include <iostream>
#include <iterator>
#include <string>
#include <vector>

namespace {

llama_context* open_context(llama_model* model, llama_context_type type) {
  llama_context_params params = llama_context_default_params();
  params.ctx_type = type;
  params.n_ctx = 256;
  params.n_threads = params.n_threads_batch = 1;
  params.type_k = params.type_v = GGML_TYPE_F32;
  params.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
  llama_context* context = llama_init_from_model(model, params);
  if (context != nullptr) llama_set_embeddings_nextn(context, true, false);
  return context;
}

bool feed(llama_context* context, llama_token token, llama_pos position, const std::vector<float>& state) {
  llama_batch_ext* batch = llama_batch_ext_init(context);
  const llama_pos positions[4] = {position, position, position, 0};
  llama_batch_ext_add_token(batch, 0, token);
  llama_batch_ext_set_pos(batch, 0, positions);
  llama_batch_ext_set_output_logits(batch, 0, true);
  const bool done = (state.empty() || llama_batch_ext_set_embd_state(batch, 0, {state.data(), 1, state.size()})) &&
                    llama_process(context, LLAMA_PROCESS_TYPE_DECODE, batch) == 0;
  llama_batch_ext_free(batch);
  return done;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  llama_backend_init();
  llama_model_params params = llama_model_default_params();
  params.load_mtp = true;
  llama_model* model = llama_model_load_from_file(argv[1], params);
  if (model == nullptr) return 1;
  llama_context* trunk = open_context(model, LLAMA_CONTEXT_TYPE_DEFAULT);
  llama_context* draft = open_context(model, LLAMA_CONTEXT_TYPE_MTP);
  if (trunk == nullptr || draft == nullptr) return 1;
  const std::vector<llama_token> tokens(std::istream_iterator<llama_token>(std::cin), {});
  const int count = static_cast<int>(tokens.size()), known = count - std::stoi(argv[2]);
  const int vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(model));
  std::vector<float> state(static_cast<size_t>(llama_model_n_embd_out(model)));
  for (int at = 0; at < count; ++at) {
    if (!feed(draft, tokens[at], at, state) || (at < known && !feed(trunk, tokens[at], at, {}))) return 1;
    const float* next = llama_get_embeddings_nextn_ith(at < known ? trunk : draft, 0);
    state.assign(next, next + state.size());
    if (at < known) continue;
    const float* logits = llama_get_logits_ith(draft, 0);
    for (int i = 0; i < vocabulary; ++i) std::printf("%.9g%c", logits[i], i + 1 < vocabulary ? ' ' : '\n');
  }
}
