import plimsoll

with plimsoll.load("HuggingFaceTB/SmolLM2-135M-Instruct", memory="512MiB") as llm:
    for piece in llm.chat("What is the capital of France?", temperature=0, stream=True):
        print(piece, end="", flush=True)
