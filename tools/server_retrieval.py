#!/usr/bin/env python3
"""Have LangChain retrieve a note and answer from it, with an embedding model and a chat model from one server.

It goes through OpenAI's API and through Ollama's. Run it with the Python of environment-clients.yml.
"""

import argparse
from typing import Any

from langchain_core.prompts import ChatPromptTemplate
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_ollama import ChatOllama, OllamaEmbeddings
from langchain_openai import ChatOpenAI, OpenAIEmbeddings
from server_process import ServerProcess

NOTES = [
    "The bakery on the square opens at six, and sells rye bread.",
    "The ferry to the island leaves from pier 47.",
    "Tomatoes need six hours of sun and deep watering.",
    "The library lends laptops for two weeks.",
]
QUESTION, ANSWER = "Where do I board the boat? Give the number.", "47"


def answer(embeddings: Any, chat: Any) -> str:
    retriever = InMemoryVectorStore.from_texts(NOTES, embeddings).as_retriever(search_kwargs={"k": 1})
    prompt = ChatPromptTemplate.from_template("Note: {note}\n\nAnswer from the note. {question}")
    chain = {"note": retriever | (lambda found: found[0].page_content), "question": lambda given: given} | prompt | chat
    return str(chain.invoke(QUESTION).content)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("chat_model")
    parser.add_argument("embedding_model")
    args = parser.parse_args()
    with ServerProcess(args.program, [args.chat_model, args.embedding_model], "--memory", "2GiB") as server:
        chat, embedder = (model["id"] for model in server.json("/v1/models")["data"])
        openai: dict[str, Any] = {"base_url": f"{server.url}/v1", "api_key": "none"}
        ways = {
            "OpenAI": (
                OpenAIEmbeddings(model=embedder, check_embedding_ctx_length=False, **openai),
                ChatOpenAI(model=chat, temperature=0, **openai),
            ),
            "Ollama": (
                OllamaEmbeddings(model=embedder, base_url=server.url),
                ChatOllama(model=chat, temperature=0, base_url=server.url, validate_model_on_init=True),
            ),
        }
        for api, clients in ways.items():
            said = answer(*clients)
            print(f"{api}: {said}")
            assert ANSWER in said
        assert "to make room" not in server.log()


if __name__ == "__main__":
    main()
