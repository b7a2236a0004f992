//! Converts a Whisper model as OpenAI publishes it on Hugging Face to the single file that whisper.cpp loads.

#![expect(clippy::disallowed_methods, reason = "the recipe names the speech model")]

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use half::{bf16, f16};
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub const WEIGHTS: &str = "model.safetensors";
pub const SOURCE_FILES: [&str; 4] =
    ["config.json", "preprocessor_config.json", "vocab.json", WEIGHTS];

const MAGIC: usize = 0x6767_6d6c;
/// "Mostly Q8_0", in version 2 of the quantization formats.
const FILE_TYPE: usize = 2007;
const MAX_HEADER_BYTES: u64 = 10 << 20;

/// Hugging Face's names for the parts of the network, and whisper.cpp's. Longer names come first.
const RENAMES: [(&str, &str); 16] = [
    ("encoder.layer_norm", "encoder.ln_post"),
    ("decoder.layer_norm", "decoder.ln"),
    ("embed_positions.weight", "positional_embedding"),
    ("embed_tokens", "token_embedding"),
    ("layers", "blocks"),
    ("self_attn_layer_norm", "attn_ln"),
    ("encoder_attn_layer_norm", "cross_attn_ln"),
    ("final_layer_norm", "mlp_ln"),
    ("self_attn", "attn"),
    ("encoder_attn", "cross_attn"),
    ("q_proj", "query"),
    ("k_proj", "key"),
    ("v_proj", "value"),
    ("out_proj", "out"),
    ("fc1", "mlp.0"),
    ("fc2", "mlp.2"),
];

#[derive(Deserialize)]
struct Shape {
    vocab_size: usize,
    d_model: usize,
    max_source_positions: usize,
    encoder_attention_heads: usize,
    encoder_layers: usize,
    max_target_positions: usize,
    decoder_attention_heads: usize,
    decoder_layers: usize,
    num_mel_bins: usize,
}

#[derive(Deserialize)]
struct Preprocessor {
    mel_filters: Vec<Vec<f32>>,
}

#[derive(Clone, Copy)]
enum Encoding {
    F32 = 0,
    F16 = 1,
    Q8 = 8,
}

pub fn convert_model(directory: &Path, out: &mut impl Write) -> io::Result<()> {
    let shape: Shape = read_json(directory, "config.json")?;
    write_numbers(out, &[MAGIC, shape.vocab_size])?;
    write_numbers(
        out,
        &[
            shape.max_source_positions,
            shape.d_model,
            shape.encoder_attention_heads,
            shape.encoder_layers,
        ],
    )?;
    write_numbers(
        out,
        &[
            shape.max_target_positions,
            shape.d_model,
            shape.decoder_attention_heads,
            shape.decoder_layers,
        ],
    )?;
    write_numbers(out, &[shape.num_mel_bins, FILE_TYPE])?;

    let filters = read_json::<Preprocessor>(directory, "preprocessor_config.json")?.mel_filters;
    write_numbers(out, &[filters.len(), filters.first().map_or(0, Vec::len)])?;
    out.write_all(&encode_tensor(&filters.concat(), Encoding::F32))?;

    write_vocabulary(out, read_json(directory, "vocab.json")?)?;
    write_weights(out, File::open(directory.join(WEIGHTS))?)
}

fn read_json<T: DeserializeOwned>(directory: &Path, name: &str) -> io::Result<T> {
    let add_file_name =
        |error: &dyn std::fmt::Display| io::Error::other(format!("{name}: {error}"));
    serde_json::from_slice(&std::fs::read(directory.join(name)).map_err(|e| add_file_name(&e))?)
        .map_err(|e| add_file_name(&e))
}

fn write_numbers(out: &mut impl Write, numbers: &[usize]) -> io::Result<()> {
    numbers.iter().try_for_each(|&number| out.write_all(&(number as u32).to_le_bytes()))
}

fn write_vocabulary(out: &mut impl Write, ids: HashMap<String, usize>) -> io::Result<()> {
    // The tokenizer encodes printable bytes as themselves, and the others as the characters from U+0100 on.
    let (printable, others): (Vec<u8>, Vec<u8>) =
        (0..=255).partition(|byte| matches!(byte, 33..=126 | 161..=172 | 174..));
    let identity_pairs = printable.into_iter().map(|byte| (char::from(byte), byte));
    let bytes: HashMap<char, u8> = identity_pairs.chain(('\u{100}'..).zip(others)).collect();

    let mut tokens: Vec<_> =
        ids.into_iter().filter(|(token, _)| token != "<|endoftext|>").collect();
    tokens.sort_unstable_by_key(|&(_, id)| id);
    write_numbers(out, &[tokens.len()])?;
    for (token, _) in tokens {
        let token: Vec<u8> =
            token.chars().filter_map(|character| bytes.get(&character).copied()).collect();
        write_numbers(out, &[token.len()])?;
        out.write_all(&token)?;
    }
    Ok(())
}

/// One tensor at a time, so that a large model needs little memory.
fn write_weights(out: &mut impl Write, mut file: File) -> io::Result<()> {
    let corrupt_error = || io::Error::other(format!("{WEIGHTS} is damaged or incomplete"));
    let mut length = [0; 8];
    file.read_exact(&mut length).map_err(|_| corrupt_error())?;
    let header_length = u64::from_le_bytes(length).min(MAX_HEADER_BYTES);
    let mut header = Vec::new();
    (&mut file).take(header_length).read_to_end(&mut header)?;
    let metadata: Metadata = serde_json::from_slice(&header).map_err(|_| corrupt_error())?;
    if file.metadata()?.len() < 8 + header_length + metadata.data_len() as u64 {
        return Err(corrupt_error());
    }

    for key in metadata.offset_keys() {
        let (Some(name), Some(tensor)) = (key.strip_prefix("model."), metadata.info(&key)) else {
            continue;
        };
        let name = RENAMES.iter().fold(name.to_owned(), |name, (from, to)| name.replace(from, to));
        let mut dimensions = tensor.shape.clone();
        let encoding = match dimensions.len() {
            3 => Encoding::F16,
            2 if !name.ends_with("positional_embedding") => Encoding::Q8,
            _ => Encoding::F32,
        };
        if name.contains("conv") && name.ends_with("bias") {
            dimensions.push(1);
        }
        dimensions.reverse();
        write_numbers(out, &[dimensions.len(), name.len(), encoding as usize])?;
        write_numbers(out, &dimensions)?;
        out.write_all(name.as_bytes())?;

        file.seek(SeekFrom::Start(8 + header_length + tensor.data_offsets.0 as u64))?;
        let mut remaining = tensor.data_offsets.1 - tensor.data_offsets.0;
        while remaining > 0 {
            let mut bytes = vec![0; remaining.min(1 << 20)];
            file.read_exact(&mut bytes)?;
            out.write_all(&encode_tensor(&decode_tensor(&bytes, tensor)?, encoding))?;
            remaining -= bytes.len();
        }
    }
    Ok(())
}

fn decode_tensor(bytes: &[u8], tensor: &TensorInfo) -> io::Result<Vec<f32>> {
    Ok(match tensor.dtype {
        Dtype::F32 => {
            bytes.as_chunks().0.iter().map(|&number| f32::from_le_bytes(number)).collect()
        }
        Dtype::F16 => {
            bytes.as_chunks().0.iter().map(|&number| f16::from_le_bytes(number).to_f32()).collect()
        }
        Dtype::BF16 => {
            bytes.as_chunks().0.iter().map(|&number| bf16::from_le_bytes(number).to_f32()).collect()
        }
        other => {
            return Err(io::Error::other(format!("{WEIGHTS} contains {other} values, not floats")));
        }
    })
}

fn encode_tensor(numbers: &[f32], encoding: Encoding) -> Vec<u8> {
    match encoding {
        Encoding::F32 => numbers.iter().flat_map(|number| number.to_le_bytes()).collect(),
        Encoding::F16 => {
            numbers.iter().flat_map(|&number| f16::from_f32(number).to_le_bytes()).collect()
        }
        // Each block of 32 is a scale and 32 signed bytes.
        Encoding::Q8 => {
            let mut bytes = Vec::with_capacity(numbers.len() / 32 * 34);
            for block in numbers.chunks(32) {
                let scale =
                    block.iter().fold(0.0_f32, |largest, number| largest.max(number.abs())) / 127.0;
                bytes.extend(f16::from_f32(scale).to_le_bytes());
                bytes.extend(block.iter().map(|number| (number / scale).round() as i8 as u8));
            }
            bytes
        }
    }
}
