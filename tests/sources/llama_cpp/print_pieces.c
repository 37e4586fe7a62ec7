/* Prints a line for each id of a GGUF file: whether it ends a generation, then its bytes with
   special tokens shown and with them skipped. */

#include <llama.h>
#include <stdio.h>

int main(int count, char **arguments) {
    struct llama_model_params settings = llama_model_default_params();
    settings.vocab_only = true;
    struct llama_model *model = count == 2 ? llama_model_load_from_file(arguments[1], settings) : 0;
    if (!model) return 1;
    const struct llama_vocab *vocab = llama_model_get_vocab(model);
    for (int id = 0; id < llama_vocab_n_tokens(vocab); id++) {
        printf("%02x,", llama_vocab_is_eog(vocab, id));
        for (int shown = 1; shown >= 0; shown--) {
            char piece[4096];
            int length = llama_token_to_piece(vocab, id, piece, sizeof piece, 0, shown);
            if (length < 0) return 1;
            for (int index = 0; index < length; index++) printf("%02x", (unsigned char)piece[index]);
            putchar(shown ? ',' : '\n');
        }
    }
    return 0;
}
